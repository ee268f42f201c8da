"""Which of a run's options make it a setting of its own, and how they are shown in a report that gets shared."""

import re
from typing import Any

from ..config.settings import MACHINE_FIELDS
from ..config.stored_run import current_settings
from ..errors import InputError
from ..storage.downloads import admit

# Runs that differ only in these are seeds of one setting. Their scores say whether the data is the same.
INCIDENTAL = MACHINE_FIELDS | {"seed", "tick", "snap", "metrics", "metric_samples", "data", "folder_numbers_are_labels"}
_INCIDENTAL_TO_NVIDIA = {"random_seed", "run_dir", "num_gpus", "num_workers", "path"}
_INCIDENTAL_TO_NVIDIA |= {"image_snapshot_ticks", "network_snapshot_ticks"}
PLUG_INS = "controller"  # the key for their names. Each one's options are under `Name.option`


def settings_of(options: dict[str, Any]) -> dict[str, Any]:
    """Return what tells the run's setting from others. `options` are its training_options.json, ours or NVIDIA's."""
    if "settings" not in options:
        return _flatten(options)
    settings = current_settings(options)
    plug_ins = settings.pop("own_controllers")
    del settings["start_layout"]  # it follows from the network that `resume` names
    flat = _flatten(settings) | {PLUG_INS: "+".join(sorted(plug_ins)) or None}
    for name, own_options in plug_ins.items():
        flat |= {f"{name}.{option}": value for option, value in own_options.items()}
    return flat


def _flatten(options: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, dict) and name in ("flags", "controllers", "loss_kwargs"):
            flat |= _flatten(value)
        elif isinstance(value, dict):
            flat |= {f"{name}.{key}": item for key, item in _flatten(value).items()}
        elif name not in INCIDENTAL and name not in _INCIDENTAL_TO_NVIDIA:
            flat[name] = _admitted(value) if isinstance(value, str) else value
    return flat


def _admitted(text: str) -> str:
    """Return the text without a URL's secrets. Version 0.2.0 and NVIDIA's tool stored URLs whole."""
    try:
        return admit(text)
    except InputError:
        return "a malformed URL"


def shown(value: Any) -> str:
    """Return one of the values of `settings_of`, without a path's folders, which name the user."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(shown(_admitted(str(item))) for item in value)}]"
    text = _admitted(str(value))
    if "://" in text:
        text = text.partition("#")[0]  # even the hash of a query would let a short one be guessed
    if text.lower().startswith(("http://", "https://")):
        return text
    return re.split(r"[/\\]", text.rstrip("/\\"))[-1]
