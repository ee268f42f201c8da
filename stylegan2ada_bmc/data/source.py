"""What every kind of image collection offers."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..errors import InputError
from . import checksums, pictures
from .formats.picture import Picture, Plain
from .samples import Window

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labels:
    """`values` has a class number or a row of floats per picture. Class -1, or NaN, means none was given."""

    values: np.ndarray
    origin: str = "the data set"
    class_names: tuple[str, ...] = ()

    def missing(self) -> np.ndarray:
        return self.values < 0 if self.values.ndim == 1 else np.isnan(self.values).any(1)

    def names_up_to(self, values: np.ndarray) -> tuple[str, ...]:
        """The names of the classes up to the highest of `values`, which are all that a network gets."""
        return self.class_names[: int(values.max()) + 1] if self.class_names else ()


class Source(ABC):
    """Pictures in a fixed order. It can be pickled, and read from several processes."""

    location: str
    form = "arrays"  # how the pictures are stored, in words
    uniform = False  # whether all pictures are known to be like the first, without looking
    decoded = False  # whether reading is too cheap to be worth other processes
    sequential = False  # whether it is only fit to be read in order
    is_lsun = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str: ...

    @abstractmethod
    def open(self, index: int) -> AbstractContextManager[Picture]:
        """The picture as stored, not yet decoded."""

    def stored_labels(self) -> Labels | None:
        return None

    def folder_labels(self, numbers_are_labels: bool = False) -> Labels | None:
        return None

    def has_label_file(self) -> bool:
        """Such a file has the last word, even if it gives no labels."""
        return False

    def has_stored_labels(self) -> bool:
        """Cheap, and never an error."""
        return self.stored_labels() is not None

    def stored_window(self) -> Window | None:
        """Return the window with which it was converted. Cheap, and never an error."""
        return None

    def has_class_folders(self) -> bool:
        return False

    def content(self, index: int) -> bytes:
        """Bytes that change if the picture does."""
        return self.read(index).tobytes()

    def checksum(self, index: int, limit: int) -> bytes:
        """The stored picture's size and CRC, for which at most `limit` bytes of a file are read."""
        content = self.content(index)
        return checksums.of_bytes(content, len(content))

    def stamp(self) -> bytes | None:
        """Bytes that change if any picture does, if they can be had without reading the pictures."""
        return None

    def read(self, index: int, keep_alpha: bool = False, window: Window | None = None) -> Image.Image:
        with pictures.reading(self.name(index)), self.open(index) as picture:
            return pictures.as_shown(picture, keep_alpha, window)

    def labels_of(self, labels: Labels, indices: np.ndarray) -> np.ndarray:
        """The labels of the pictures in use, each of which must have one. Says how names were numbered."""
        missing = labels.missing()[indices]
        if missing.any():
            raise InputError(f"{labels.origin} has no label for {self.name(int(indices[missing.argmax()]))}.")
        if labels.class_names:
            log.info("Classes: " + ", ".join(f"{number} = {name}" for number, name in enumerate(labels.class_names)))
        return labels.values[indices]


class ArraySource(Source):
    """uint8 pixels, [N, H, W] or [N, H, W, 3]."""

    uniform = decoded = True

    def __init__(self, location: str, pixels: np.ndarray, classes: np.ndarray | None) -> None:
        self.location, self.pixels, self.classes = location, pixels, classes

    def __len__(self) -> int:
        return len(self.pixels)

    def name(self, index: int) -> str:
        return f"image {index}"

    @contextmanager
    def open(self, index: int) -> Iterator[Picture]:
        yield Plain(Image.fromarray(self.pixels[index]))

    def read(self, index: int, keep_alpha: bool = False, window: Window | None = None) -> Image.Image:
        return Image.fromarray(self.pixels[index])

    def stored_labels(self) -> Labels | None:
        return None if self.classes is None else Labels(self.classes.astype(np.int64))
