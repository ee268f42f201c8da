"""Picture files in a folder or a zip archive, in the sorted order of their names."""

import functools
import os
import re
import zipfile
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from PIL import Image

from ..errors import InputError
from . import labels, pictures
from .source import Labels, Source

LABEL_FILE = "dataset.json"
_LITTER = re.compile(r"(^|/)(\.[^./]|(__MACOSX|@eaDir|\$RECYCLE\.BIN)(/|$))")
_CONVERTED_NAME = re.compile(r"\d{5}/img\d{8}\.png")


class PictureFiles(Source):
    def __init__(self, path: Path, files: Iterable[str]) -> None:
        self.path, self.location = path, str(path)
        wanted = sorted(name for name in files if name.lower().endswith((*pictures.EXTENSIONS, LABEL_FILE)))
        self._names = [name for name in wanted if not name.lower().endswith(LABEL_FILE)]
        self._label_files = [name for name in wanted if name.rpartition("/")[2].lower() == LABEL_FILE]

    @abstractmethod
    def _open_file(self, name: str) -> IO[bytes]: ...

    def __len__(self) -> int:
        return len(self._names)

    def name(self, index: int) -> str:
        return self._names[index]

    @contextmanager
    def open(self, index: int) -> Iterator[Image.Image]:
        with self._open_file(self.name(index)) as file:
            yield pictures.open_picture(file)

    def labels(self, from_folders: bool = False) -> Labels | None:
        if from_folders and not self._label_files:
            return labels.from_folders(self._names, f"The folder layout of {self.path}")
        if not self._label_files:
            return None
        # Zipping a folder puts everything, this file included, one level down.
        outermost = min(self._label_files, key=len)
        folder, origin = outermost[: -len(LABEL_FILE)], str(self.path / outermost)
        try:
            with pictures.reading(origin), self._open_file(outermost) as file:
                text = file.read()
        except pictures.Unreadable as reason:
            raise InputError(f"{origin} cannot be read: {reason}.") from reason
        inside = (name.removeprefix(folder) if name.startswith(folder) else f"../{name}" for name in self._names)
        return labels.from_json(text, origin, inside)


class Folder(PictureFiles):
    def __init__(self, path: Path) -> None:
        super().__init__(path, _walk(path, "", {path.resolve()}))

    def _open_file(self, name: str) -> IO[bytes]:
        return (self.path / name).open("rb")


def _walk(folder: Path, prefix: str, above: set[Path]) -> Iterator[str]:
    """Follows links, except those that lead back to a folder above."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if _LITTER.search(entry.name):
                continue
            if entry.is_dir():
                if (inner := Path(entry).resolve()) not in above:
                    yield from _walk(inner, f"{prefix}{entry.name}/", above | {inner})
            elif entry.is_file() or not Path(entry).exists():  # a broken link is reported; a pipe would hang
                yield prefix + entry.name


class Zip(PictureFiles):
    def __init__(self, path: Path) -> None:
        try:
            members = _archive(path, path.stat().st_mtime_ns, os.getpid()).infolist()
        except zipfile.BadZipFile as error:
            raise InputError(f"{path} is not a whole zip archive ({error}).") from error
        self._stamp = path.stat().st_mtime_ns
        super().__init__(path, (member.filename for member in members if not _LITTER.search(member.filename)))
        # Uncompressed PNGs of one shape have one size, which spares opening millions of them.
        sizes = {member.file_size for member in members if member.filename != LABEL_FILE}
        self.uniform = len(sizes) == 1 and all(map(_CONVERTED_NAME.fullmatch, self._names))

    def _open_file(self, name: str) -> IO[bytes]:
        return _archive(self.path, self._stamp, os.getpid()).open(name)


@functools.lru_cache(maxsize=2)
def _archive(path: Path, stamp: int, process: int) -> zipfile.ZipFile:
    """One per process, because forked processes would share its file position."""
    return zipfile.ZipFile(path)
