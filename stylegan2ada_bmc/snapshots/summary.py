"""What `info` says about a network."""

import json
from pathlib import Path
from typing import Any

from ..config.shape import COLOURS
from ..models import GeneratorConfig, kind_of, outline, stored_fields
from ..models.own import OwnConfig
from ..storage.records import OPTIONS_FILE, format_results, read_metric_records
from .best import NVIDIAS_SNAPSHOT, best_of_any_run
from .locate import open_network
from .origin import run_directory_of, with_data_path
from .privacy import shareable
from .snapshot import Snapshot, StoredNetwork

_SHOWN_ELSEWHERE = ("img_resolution", "img_channels", "c_dim", "start_grid", "z_dim", "w_dim")


def describe(location: str | Path) -> dict[str, list[str]]:
    """Return the facts under each heading. Scores are in a run's logs, so only a file that lies in its run has them."""
    snapshot, format_name, file = open_network(location)
    snapshot, file = with_data_path(snapshot, file), file.resolve()
    G, D = snapshot.networks["G_ema"], snapshot.networks.get("D")
    channels = G.config.img_channels
    return {
        "File": [str(file), f"{file.stat().st_size / 1e6:.1f} MB"],
        "Format": [format_name],
        "Networks": list(snapshot.networks),
        "Pictures": [str(G.config.size), COLOURS.get(channels, f"{channels} channels")],
        "Classes": _classes(G.config.c_dim, snapshot.options),
        "Latents": _latents(G.config),
        "Generator": _network(G),
        "Discriminator": _network(D) if D else ["none"],
        "Trained": _training(snapshot, file),
        "Data": _data(snapshot.options.get("training_set_kwargs") or {}),
        "Scores": _scores(file),
        "Settings": _assignments(_settings(snapshot, file)) or ["not recorded"],
    }


def _classes(count: int, options: dict[str, Any]) -> list[str]:
    if not count:
        return ["none"]
    names = options.get("class_names")
    if names == [] and not options.get("class_counts"):  # a run counts the pictures of each class, if it has classes
        return [f"none, but a label of {count} numbers"]
    if not isinstance(names, list) or not names:
        return [f"{count}, with no names"]
    labels = [f"{index} {name}" for index, name in enumerate(names)]
    return [f"{count}: {labels[0]}", *labels[1:]]


def _latents(config: Any) -> list[str]:
    if not isinstance(config, GeneratorConfig):
        return [f"z of {config.z_dim}"]
    return [f"z of {config.z_dim}", f"w of {config.w_dim} in {config.num_ws} rows"]


def _network(stored: StoredNetwork) -> list[str]:
    config = stored.config
    if isinstance(config, OwnConfig):
        return [f"the class {config.class_name}, whose code is not in the file"]
    count = sum(parameter.numel() for parameter in outline(config).parameters())
    fields = {name: value for name, value in stored_fields(config).items() if name not in _SHOWN_ELSEWHERE}
    if not (config.c_dim or hasattr(config, "z_dim")):
        fields.pop("mapping", None)  # a discriminator has one only for labels
    return [kind_of(config).rpartition("-")[0], f"{count:,} parameters", *_assignments(shareable(fields))]


def _training(snapshot: Snapshot, file: Path) -> list[str]:
    if snapshot.images_seen is not None:
        facts = [f"{snapshot.images_seen / 1000:.10g} kimg"]
    elif match := NVIDIAS_SNAPSHOT.fullmatch(file.name):
        facts = [f"{int(match[1])} kimg, by the file's name"]
    else:
        facts = ["kimg not recorded"]
    if snapshot.augment_p is not None:
        facts.append(f"augmentation at p={snapshot.augment_p:.3g}")
    return facts


def _data(trained_on: dict[str, Any]) -> list[str]:
    facts = []
    if trained_on.get("path"):
        facts.append(str(trained_on["path"]))
    if trained_on.get("max_size"):
        facts.append(f"{trained_on['max_size']} pictures")
    if trained_on.get("xflip"):
        facts.append("mirrored")
    return facts or ["not recorded"]


def _scores(file: Path) -> list[str]:
    run_dir = run_directory_of(file)
    if run_dir is None:
        return ["none: they are kept in the run's directory"]
    facts = []
    for record in read_metric_records(run_dir):
        if record.get("snapshot_pkl") == file.name:
            samples = f" on {record['num_samples']} samples" if "num_samples" in record else ""
            facts.append(format_results(record["results"]) + samples)
    if file == best_of_any_run(run_dir):
        facts.append("the best of its run")
    return list(dict.fromkeys(facts)) or ["none"]


def _settings(snapshot: Snapshot, file: Path) -> dict[str, Any]:
    """NVIDIA's pickles hold no settings, but the run that wrote one does."""
    run_dir = run_directory_of(file)
    if run_dir is None or not NVIDIAS_SNAPSHOT.fullmatch(file.name):
        settings = snapshot.options.get("settings") or {}
        return {name: value for name, value in settings.items() if name != "start_layout"}  # the networks show that
    try:
        return shareable(json.loads((run_dir / OPTIONS_FILE).read_bytes()))
    except (ValueError, AttributeError):
        return {}


def _assignments(values: dict[str, Any], prefix: str = "") -> list[str]:
    """Return `name=value` for each value that is set."""
    found = []
    for name, value in values.items():
        if isinstance(value, dict):
            found += _assignments(value, f"{prefix}{name}.")
        elif value not in (None, "", [], ()):
            items = value if isinstance(value, list | tuple) else [value]
            shown = (f"{item:g}" if isinstance(item, float) else str(item) for item in items)
            found.append(f"{prefix}{name}={','.join(shown)}")
    return found
