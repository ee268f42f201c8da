"""Downsampled ImageNet (Chrabaszcz et al., 2017): train_data_batch_1 to _10, in a folder or a zip."""

import itertools
import math
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from . import archives, names, zip_archive
from .formats.picture import Picture, Plain
from .source import Labels, Source

_BATCH = re.compile(r"(?:^|/)train_data_batch_(\d+)(\.npz)?$")
_MAX_ENTRIES = 100  # more than that, and it is some other collection


def batch_names(path: Path) -> list[str]:
    """In the order of their numbers. Empty if this is not such a collection."""
    try:
        if path.is_dir():
            with os.scandir(path) as entries:
                listed = [entry.name for entry in itertools.islice(entries, _MAX_ENTRIES)]
        else:
            with path.open("rb") as file:
                listed = [
                    names.to_text(member.name) for member in itertools.islice(zip_archive.members(file), _MAX_ENTRIES)
                ]
    except zipfile.BadZipFile:
        return []
    numbered = [(int(match[1]), name) for name in listed if (match := _BATCH.search(name))]
    return [name for _, name in sorted(numbered)]


class ImageNetBatches(Source):
    """One batch is in memory at a time, so it should be read in order."""

    uniform = decoded = sequential = True

    def __init__(self, path: Path, batches: list[str]) -> None:
        self.path, self.location, self.batches = path, str(path), batches
        classes = [self._load(number) for number in range(len(batches))]
        self._starts = np.cumsum([0, *map(len, classes)])
        self._classes = np.concatenate(classes) - 1  # the files count from 1

    def _load(self, number: int) -> np.ndarray:
        """Hold that batch's pixels, and return its classes."""
        name = self.batches[number]
        self._held = number
        self._planes: np.ndarray = np.empty(0)  # the last batch goes before the next comes
        location: Any = self.path / name if self.path.is_dir() else zipfile.Path(self.path, name)
        with archives.refusing_damage(self.path / name, "batch of images"), location.open("rb") as file:
            batch = dict(np.load(file)) if name.endswith(".npz") else archives.read_pickled_batch(file)
            side = math.isqrt(batch["data"].shape[1] // 3)
            self._planes = batch["data"].astype(np.uint8, copy=False).reshape(len(batch["labels"]), 3, side, side)
            return np.asarray(batch["labels"], np.int32)

    def __len__(self) -> int:
        return len(self._classes)

    def name(self, index: int) -> str:
        return f"image {index}"

    @contextmanager
    def open(self, index: int) -> Iterator[Picture]:
        number = int(self._starts.searchsorted(index, "right")) - 1
        if number != self._held:
            self._load(number)
        yield Plain(Image.fromarray(self._planes[index - self._starts[number]].transpose(1, 2, 0)))

    def stored_labels(self) -> Labels | None:
        return Labels(self._classes)
