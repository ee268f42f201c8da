"""Where the cache lives, and how a file is written without ever being seen half done."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CACHE_VARIABLE = "STYLEGAN2ADA_BMC_CACHE"


def cache_dir() -> Path:
    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return Path(platformdirs.user_cache_dir("stylegan2ada-bmc")).absolute()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove_partial(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a path for a file or folder. It replaces `destination` only if the block ends without an error."""
    new_folders = [folder for folder in destination.parents if not folder.exists()]
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f".{destination.name[:50]}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        if partial.is_file() and not partial.is_symlink():
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        partial.replace(destination)
    except BaseException:
        remove_partial(partial)
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()
        raise
