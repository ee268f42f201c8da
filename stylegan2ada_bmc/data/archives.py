"""The formats in which CIFAR-10 and the MNIST family are published."""

import gzip
import math
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from ..errors import InputError
from ..storage import safe_pickle
from .source import ArraySource


@contextmanager
def refusing_damage(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except safe_pickle.ForbiddenName as name:
        raise InputError(f"{path} refers to {name}, which has no place in a data set.") from name
    except (*safe_pickle.DAMAGE, struct.error, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a whole {what} ({error}).") from error


def read_pickled_batch(file: IO[bytes]) -> dict[str, np.ndarray]:
    batch = {key.decode() if isinstance(key, bytes) else key: value for key, value in safe_pickle.load(file).items()}
    return {key: np.asarray(getattr(batch[key], "array", batch[key])) for key in ("data", "labels")}


def read_cifar10(path: Path) -> ArraySource:
    """The training images of cifar-10-python.tar.gz."""
    batches = {}
    with refusing_damage(path, "CIFAR-10 archive"), tarfile.open(path, "r|*") as archive:
        for member in archive:
            if re.search(r"(^|/)data_batch_\d$", member.name) and (file := archive.extractfile(member)):
                batches[member.name] = read_pickled_batch(file)
        if not batches:
            raise ValueError("it has no data_batch files")
        classes = np.concatenate([batches[name]["labels"] for name in sorted(batches)])
        rows = np.concatenate([batches.pop(name)["data"] for name in sorted(batches)])
        planes = rows.astype(np.uint8, copy=False).reshape(len(classes), 3, 32, 32)
    return ArraySource(str(path), planes.transpose(0, 2, 3, 1), classes)


def read_idx(path: Path) -> ArraySource:
    """Images such as train-images-idx3-ubyte.gz, padded with black to a power of two, and their labels."""
    pixels = _idx_array(path, 3)
    side = 1 << (max(pixels.shape[1:]) - 1).bit_length()
    margins = [((side - size) // 2, (side - size + 1) // 2) for size in pixels.shape[1:]]
    label_path = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
    classes = _idx_array(label_path, 1) if label_path != path and label_path.exists() else None
    if classes is not None and len(classes) != len(pixels):
        raise InputError(f"{label_path} has {len(classes)} labels for {len(pixels)} images.")
    return ArraySource(str(path), np.pad(pixels, [(0, 0), *margins]), classes)


def _idx_array(path: Path, dimensions: int) -> np.ndarray:
    with (
        refusing_damage(path, "idx file"),
        gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file,
    ):
        magic, *shape = struct.unpack(f">{1 + dimensions}I", file.read(4 + 4 * dimensions))
        if magic != 0x800 + dimensions or math.prod(shape) > 2**32:
            raise ValueError("its header is not that of 8-bit data under 4 GiB")
        return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)
