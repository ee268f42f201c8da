"""Which of a run's options make it a setting of its own, and how they are shown in a report that gets shared."""

import re
from typing import Any

from ..config.settings import DEFAULTS, MACHINE_FIELDS
from ..errors import InputError
from ..storage.downloads import admit

# Runs that differ only in these are seeds of one setting. Their scores say whether the data is the same.
_INCIDENTAL = MACHINE_FIELDS | {"seed", "tick", "snap", "metrics", "metric_samples", "data", "random_seed", "run_dir"}
_INCIDENTAL |= {"skip_unreadable", "folder_numbers_are_labels"}
_INCIDENTAL |= {"num_gpus", "num_workers", "path", "image_snapshot_ticks", "network_snapshot_ticks"}


def settings_of(options: dict[str, Any]) -> dict[str, Any]:
    """What tells the run's setting from others. `options` are its training_options.json, ours or NVIDIA's."""
    if "settings" not in options:
        return _flatten(options)
    # A setting that is newer than the run had its default there.
    return _flatten(DEFAULTS | options["settings"])


def _flatten(options: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, dict) and name in ("flags", "controllers", "loss_kwargs"):
            flat |= _flatten(value)
        elif isinstance(value, dict):
            flat |= {f"{name}.{key}": item for key, item in _flatten(value).items()}
        elif name not in _INCIDENTAL:
            flat[name] = _admitted(value) if isinstance(value, str) else value
    return flat


def _admitted(text: str) -> str:
    """Version 0.2.0 and NVIDIA's tool stored URLs whole."""
    try:
        return admit(text)
    except InputError:
        return "a malformed URL"


def shown(value: Any) -> str:
    """One of the values of `settings_of`, without a path's folders, which name the user."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(shown(_admitted(str(item))) for item in value)}]"
    text = str(value)
    if "://" in text:
        text = text.partition("#")[0]  # even the hash of a query would let a short one be guessed
    if text.lower().startswith(("http://", "https://")):
        return text
    return re.split(r"[/\\]", text.rstrip("/\\"))[-1]
