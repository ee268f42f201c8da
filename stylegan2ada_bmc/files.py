"""Where the cache lives, and how a file is written without ever being seen half done."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

CACHE_VARIABLE = "STYLEGAN2ADA_BMC_CACHE"


def cache_dir() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("stylegan2ada-bmc")).absolute()


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a path to write. It replaces `destination` only if the block ends without an error."""
    partial = destination.with_name(f".{destination.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)
