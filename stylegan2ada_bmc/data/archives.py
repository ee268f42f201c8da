"""The formats in which CIFAR-10 and the MNIST family are published."""

import gzip
import math
import pickle
import re
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np

from .. import safe_pickle
from ..errors import InputError
from .source import ArraySource

_DAMAGE = (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, struct.error, zlib.error)


def read_cifar10(path: Path) -> ArraySource:
    """The training images of cifar-10-python.tar.gz."""
    batches = {}
    try:
        with tarfile.open(path, "r|*") as archive:
            for member in archive:
                if re.search(r"(^|/)data_batch_\d$", member.name) and (file := archive.extractfile(member)):
                    batch = safe_pickle.load(file)
                    batches[member.name] = {_text(key): value for key, value in batch.items()}
        if not batches:
            raise ValueError("it has no data_batch files")
        ordered = [batches[name] for name in sorted(batches)]
        classes = np.concatenate([batch["labels"] for batch in ordered])
        planes = np.concatenate([batch["data"].array for batch in ordered]).reshape(len(classes), 3, 32, 32)
    except safe_pickle.ForbiddenName as name:
        raise InputError(f"{path} refers to {name}, which has no place in a data set.") from name
    except (*_DAMAGE, tarfile.TarError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is not a whole CIFAR-10 archive ({error}).") from error
    return ArraySource(str(path), np.ascontiguousarray(planes.transpose(0, 2, 3, 1), np.uint8), classes)


def _text(key: str | bytes) -> str:
    return key.decode() if isinstance(key, bytes) else key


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
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            magic, *shape = struct.unpack(f">{1 + dimensions}I", file.read(4 + 4 * dimensions))
            if magic != 0x800 + dimensions or math.prod(shape) > 2**32:
                raise ValueError("its header is not that of 8-bit data under 4 GiB")
            return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)
    except _DAMAGE as error:
        raise InputError(f"{path} is not a whole idx file ({error}).") from error
