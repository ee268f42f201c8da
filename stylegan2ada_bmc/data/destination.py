"""Where a converted data set goes, and what it may replace."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import InputError
from ..storage.files import atomic_path
from . import label_file, zip_archive
from .own_output import CONVERTED_NAME

Writer = Callable[[str, bytes | bytearray], object]


def check(dest: Path, origin: Path, overwrite: bool) -> None:
    if origin.exists() and dest.exists() and dest.samefile(origin):
        raise InputError(f"--dest={dest} is the source itself.")
    if _is_zip(dest):
        if dest.is_dir():
            raise InputError(f"--dest={dest} is a folder, not an archive.")
    elif _is_taken(dest) and not _is_only_a_data_set(dest):
        raise InputError(f"--dest={dest} must end in .zip, or be a new or empty folder.")
    elif dest.resolve().is_relative_to(origin.resolve()):
        raise InputError(f"--dest={dest} lies inside the source, whose pictures it would double.")
    elif origin.exists() and origin.resolve().is_relative_to(dest.resolve()):
        raise InputError(f"--dest={dest} holds the source.")
    if _is_taken(dest) and not overwrite:
        raise InputError(f"--dest={dest} exists already: choose another name, or give --overwrite to replace it.")


@contextlib.contextmanager
def writing(dest: Path, origin: Path, overwrite: bool) -> Iterator[Writer]:
    """Yield a function that adds a file. The destination changes only if the block ends without an error."""
    place = dest.resolve()
    old = place.with_name(f".{place.name[:50]}.{secrets.token_hex(4)}.replaced")
    try:
        with atomic_path(place) as partial:
            with zip_archive.writing(partial) if _is_zip(dest) else _folder_writer(partial) as write:
                yield write
            check(dest, origin, overwrite)  # again, since hours may have passed
            if place.is_dir() and _is_taken(place):
                place.rename(old)  # a folder cannot be replaced in one step
    finally:
        if old.exists() and place.exists():
            shutil.rmtree(old)
        elif old.exists():
            old.rename(place)


@contextlib.contextmanager
def _folder_writer(folder: Path) -> Iterator[Writer]:
    def write(name: str, content: bytes | bytearray) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)

    yield write


def _is_zip(dest: Path) -> bool:
    return dest.suffix.lower() == ".zip"


def _is_taken(dest: Path) -> bool:
    return any(dest.iterdir()) if dest.is_dir() else dest.exists()


def _is_only_a_data_set(folder: Path) -> bool:
    """Whether it holds a converted data set and nothing else. No flag deletes any other folder."""
    labels = folder / label_file.NAME
    if not labels.is_file():
        return False
    files = (path for path in folder.rglob("*") if path != labels and (path.is_symlink() or not path.is_dir()))
    return all(CONVERTED_NAME.fullmatch(os.fsencode(path.relative_to(folder).as_posix())) for path in files)
