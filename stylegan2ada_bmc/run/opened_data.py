"""A run's data, opened and checked."""

import logging
import os
from pathlib import Path
from typing import Any, NamedTuple

from ..config.settings import Settings
from ..config.shape import DatasetInfo, Size
from ..data import catalogue
from ..data.dataset import Dataset, check_subset
from ..data.fingerprint import fingerprint_of
from ..storage.downloads import Download

log = logging.getLogger(__name__)


class Data(NamedTuple):
    dataset: Dataset | None  # None only in a dry run whose data is still to be downloaded
    info: DatasetInfo
    fingerprint: dict[str, Any] | None
    downloads: tuple[Download, ...] = ()


def absolute_data(data: str) -> str:
    """Return the path without resolving it, so that a link keeps its name."""
    return data if catalogue.named(data) else os.path.abspath(Path(data).expanduser())  # noqa: PTH100


def open_data(settings: Settings, dry_run: bool) -> Data:
    assert settings.data is not None
    entry = catalogue.named(settings.data)
    if dry_run and entry and (missing := [file for file in entry.downloads if not file.is_cached()]):
        count = settings.subset or entry.count
        check_subset(count, entry.count)
        size = settings.size or Size.of(entry.resolution)
        info = DatasetInfo(count, *size, 4 if settings.alpha else entry.channels, entry.classes * settings.cond)
        return Data(None, info, None, tuple(missing))
    source = catalogue.open_source(settings.data)
    dataset = Dataset(
        source,
        settings.cond,
        settings.subset,
        settings.mirror,
        settings.seed,
        settings.size,
        folder_numbers_are_labels=settings.folder_numbers_are_labels,
        skip_unreadable=settings.skip_unreadable,
        fit=settings.fit,
        alpha=settings.alpha,
        window=settings.window,
    )
    if note := dataset.unused_transparency_note():
        log.info(note)
    return Data(dataset, dataset.info, fingerprint_of(dataset))
