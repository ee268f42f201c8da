"""The real pictures that a stored network is scored against, and the labels that go with them."""

import logging
from dataclasses import dataclass
from typing import Any

from ..data.catalogue import open_source
from ..data.dataset import Dataset
from ..data.source import Source
from ..errors import InputError
from .labels import LabelPool, class_counts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reals:
    dataset: Dataset
    labels: LabelPool | None  # for a conditional network, if the pictures have none
    other_labels: bool  # whether the labels are known not to be drawn as in the network's run
    other_mirror: bool


def open_reals(
    G: Any, options: dict[str, Any], data: str, mirror: bool | None = None, skip_unreadable: bool = False
) -> Reals:
    """`G` is a generator or its configuration, and `options` are its snapshot's."""
    was_mirrored = options.get("training_set_kwargs", {}).get("xflip", False)
    mirror = was_mirrored if mirror is None else mirror
    dataset = _open(G, options, data, mirror, skip_unreadable)
    if G.c_dim and not dataset.info.label_dim:
        return Reals(dataset, _labels_without_pictures(G, options, data), True, mirror != was_mirrored)
    other_labels = "class_counts" in options and options["class_counts"] != class_counts(dataset)
    return Reals(dataset, None, other_labels, mirror != was_mirrored)


def _has_labels(source: Source) -> bool:
    return source.has_stored_labels() or (source.has_class_folders() and not source.has_label_file())


def _open(G: Any, options: dict[str, Any], data: str, mirror: bool, skip_unreadable: bool) -> Dataset:
    settings, source = options.get("settings", {}), open_source(data)
    # Version 0.2.0 has settings, but neither of the last two below, and acted as if both were on.
    as_in_old_runs = bool(settings)
    config = getattr(G, "config", G)
    window = settings.get("window")
    labelled = G.c_dim > 0 and _has_labels(source)
    dataset = Dataset(
        source,
        labelled,
        mirror=mirror,
        resolution=config.size if settings.get("resolution") else None,
        fit=settings.get("fit", "crop"),
        alpha=G.img_channels == 4,
        window=tuple(window) if window else None,
        folder_numbers_are_labels=settings.get("folder_numbers_are_labels", as_in_old_runs),
        skip_unreadable=skip_unreadable or settings.get("skip_unreadable", as_in_old_runs),
    )
    wanted = (str(config.size), G.img_channels, G.c_dim)
    found = (str(dataset.info.size), dataset.info.channels, dataset.info.label_dim)
    if found[:2] != wanted[:2] or (labelled and found != wanted):
        raise InputError(
            f"The network's resolution, channels and classes are {', '.join(map(str, wanted))}, "
            f"but those of {data} are {', '.join(map(str, found))}."
        )
    return dataset


def _labels_without_pictures(G: Any, options: dict[str, Any], data: str) -> LabelPool:
    counts = options.get("class_counts", [])
    pool = LabelPool.of_counts(counts) if _are_counts(counts, G.c_dim) else _labels_of_training_data(G, options)
    if pool is None:
        log.info(f"{data} has no labels, and those of the network's run are not at hand, so classes are drawn evenly.")
        return LabelPool.of_counts([1] * G.c_dim)
    log.info(f"{data} has no labels, so they are drawn as in the network's run.")
    return pool


def _are_counts(counts: Any, classes: int) -> bool:
    if not isinstance(counts, list) or len(counts) != classes:
        return False
    return all(isinstance(count, int) and count >= 0 for count in counts) and sum(counts) > 0


def _labels_of_training_data(G: Any, options: dict[str, Any]) -> LabelPool | None:
    """Return the labels of the run's own data, for a network that has no class counts."""
    if not (path := options.get("training_set_kwargs", {}).get("path")):
        return None
    try:
        dataset = _open(G, options, path, mirror=False, skip_unreadable=True)
    except InputError:
        return None
    return LabelPool(dataset.labels, G.c_dim) if dataset.info.label_dim else None
