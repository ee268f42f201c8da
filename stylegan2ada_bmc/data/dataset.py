"""A source made ready for training: checked, labelled, cut to a subset and mirrored."""

import copy
import hashlib
from dataclasses import replace

import numpy as np

from ..config.shape import DatasetInfo, Size
from ..errors import InputError
from . import pictures, transparency
from .fit import Fit, Method, channels_for, planes_of
from .samples import Window
from .skipped import Skipped
from .source import Labels, Source
from .survey import survey
from .window import announce


class Dataset:
    """`resolution` crops or pads, as `fit` says. With `mirror`, flipped copies of the pictures follow the originals.

    `alpha` keeps transparency, as a fourth channel. `window` has the deep samples that become black and white,
    and without it one is chosen if they need one.
    `folder_numbers_are_labels` makes folder 7 class 7 where all class folders are numbers, as version 0.2.0 did.
    `skip_unreadable` goes on however many pictures cannot be read.
    """

    def __init__(
        self,
        source: Source,
        labelled: bool = False,
        subset: int | None = None,
        mirror: bool = False,
        seed: int = 0,
        resolution: int | Size | None = None,
        folder_numbers_are_labels: bool = False,
        skip_unreadable: bool = False,
        fit: Method = "crop",
        alpha: bool = False,
        window: Window | None = None,
    ) -> None:
        if source.sequential:
            raise InputError(f"{source.location} cannot be read in random order: convert it with dataset_tool.py.")
        self.source, self.mirror = source, mirror
        self.fit = Fit.to(resolution, fit)
        self.fit.check_trainable()
        self.alpha = alpha
        labels = _labels(source, folder_numbers_are_labels) if labelled else None
        self.skipped = Skipped(source.location, len(source), skip_unreadable)
        given_window = window and (float(window[0]), float(window[1]))
        found = survey(source, self.fit.size, given_window, self.skipped)
        self.indices = np.delete(np.arange(len(source)), found.skipped)
        self._applied_window = found.window
        self.window = announce(source, found.window, given_window)
        self._transparent = found.transparent
        self.labels = np.zeros((len(self.indices), 0), np.float32)
        self.class_names: tuple[str, ...] = ()
        if labels is not None:
            self.labels = source.labels_of(labels, self.indices)
            self.class_names = labels.names_up_to(self.labels)
        label_dim = int(self.labels.max()) + 1 if self.labels.ndim == 1 else self.labels.shape[1]
        self._all, self._digest = (self.indices, self.labels), list[str]()
        self.info = DatasetInfo(len(self.indices), *found.size, channels_for(found.is_grey, alpha), label_dim)
        if subset is not None:
            check_subset(subset, len(self.indices))
            self.keep_subset(subset, seed)

    def keep_subset(self, count: int, seed: int) -> None:
        """Keep at most that many pictures: those that upstream's --subset takes."""
        kept = np.sort(np.random.RandomState(seed).permutation(len(self.indices))[:count])
        self.indices, self.labels = self.indices[kept], self.labels[kept]
        self.info = replace(self.info, count=len(kept))

    def __len__(self) -> int:
        return self.info.count * (2 if self.mirror else 1)

    def whole(self, mirror: bool) -> "Dataset":
        """The data set without its --subset."""
        other = copy.copy(self)
        other.mirror, (other.indices, other.labels) = mirror, self._all
        other.info = replace(self.info, count=len(other.indices))
        return other

    def fingerprint(self) -> str:
        """Scores' `data_sha256`: a hash of all the pictures and how they are read, whatever the subset and place."""
        if not self._digest:  # a list, so that copies share it
            digest = hashlib.sha256(repr(self.info.image_shape).encode())
            if self.fit.size and self.fit.method != "crop":
                digest.update(self.fit.method.encode())
            if self._applied_window:
                digest.update(repr(self._applied_window).encode())
            for index in self._all[0]:
                digest.update(self.source.content(int(index)))
            self._digest.append(digest.hexdigest())
        return self._digest[0]

    def unused_labels_note(self) -> str | None:
        """A line on how to train with the labels or class folders, if there are some and they go unused."""
        source = self.source
        if self.info.label_dim:
            return None
        if source.has_stored_labels():
            return f"The labels of {source.location} are not used: give --cond=1 to train with them."
        if not source.has_class_folders():
            return None
        remedy = "remove its dataset.json and give --cond=1" if source.has_label_file() else "give --cond=1"
        return f"The folders in {source.location} are not used as classes: {remedy} to train with them."

    def unused_transparency_note(self) -> str | None:
        return transparency.note(self._transparent) if self._transparent and not self.alpha else None

    def label_rows(self, items: np.ndarray) -> np.ndarray:
        """float32, [N, label_dim]. Classes are one-hot."""
        values = self.labels[items % self.info.count]
        rows = values if values.ndim == 2 else values[:, None] == np.arange(self.info.label_dim)
        return rows.astype(np.float32)

    def load(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[tuple[int, str]]]:
        """uint8 pixels (NCHW), labels, and each damaged picture's index and fault. The next one takes its place."""
        pixels, items, skipped = np.empty((len(items), *self.info.image_shape), np.uint8), items.copy(), []
        for row in range(len(items)):
            for _ in range(self.info.count):
                try:
                    pixels[row] = self._pixels(int(items[row]))
                    break
                except pictures.Unreadable as reason:
                    skipped.append((int(self.indices[items[row] % self.info.count]), str(reason)))
                    items[row] = (items[row] + 1) % len(self)
            else:
                index, fault = skipped[-1]
                raise InputError(
                    f"No picture of {self.source.location} can be read any more ({self.source.name(index)}: {fault})."
                )
        return pixels, self.label_rows(items), skipped

    def _pixels(self, item: int) -> np.ndarray:
        flipped, position = divmod(item, self.info.count)
        image = self.fit.apply(
            self.source.read(int(self.indices[position]), self.alpha, self._applied_window), self.alpha
        )
        if image is None or image.size != self.info.size or len(image.mode) > self.info.channels:
            raise pictures.Unreadable("its size or colours are not those of the other pictures")
        planes = planes_of(image, self.info.channels)
        return planes[:, :, ::-1] if flipped else planes


def _labels(source: Source, folder_numbers_are_labels: bool) -> Labels:
    labels = source.stored_labels()
    if labels is None and not source.has_label_file():
        labels = source.folder_labels(folder_numbers_are_labels)
    if labels is None:
        raise InputError(f"--cond needs labels, but {source.location} has none in a dataset.json or as class folders.")
    return labels


def check_subset(subset: int, count: int) -> None:
    if subset > count:
        raise InputError(f"--subset={subset} is more than the {count} images of the data set.")
