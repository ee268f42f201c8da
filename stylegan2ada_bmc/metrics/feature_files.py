"""Files of features. Each ends in the hash of the rest, so a damaged one in the cache is noticed."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..storage.files import atomic_path

_HASH_BYTES = 32


@contextmanager
def writing(path: Path) -> Iterator[Callable[[bytes], None]]:
    """Yield a function that appends. Plain writes, since a full disk kills a process that writes to a map."""
    digest = hashlib.sha256()
    with atomic_path(path) as partial, partial.open("wb") as file:

        def append(content: bytes) -> None:
            digest.update(content)
            file.write(content)

        yield append
        file.write(digest.digest())


def is_whole(path: Path) -> bool:
    try:
        content = np.memmap(path, np.uint8, "r")
    except (OSError, ValueError):  # absent, unreadable or empty
        return False
    return hashlib.sha256(content[:-_HASH_BYTES].data).digest() == content[-_HASH_BYTES:].tobytes()


def map_rows(path: Path, count: int, dtype: type) -> np.ndarray:
    return np.memmap(path, np.uint8, "r")[:-_HASH_BYTES].view(dtype).reshape(count, -1)
