"""Picture files in a folder or a zip archive, in the sorted order of their names."""

import array
import hashlib
import os
import re
import weakref
import zipfile
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from ..errors import InputError
from . import labels, names, pictures, zip_archive
from .source import Labels, Source

LABEL_FILE = "dataset.json"
_EXTENSIONS = tuple(extension.encode() for extension in pictures.EXTENSIONS)
_LITTER = re.compile(rb"(^|/)(\.[^./]|(__MACOSX|@eaDir|\$RECYCLE\.BIN)(/|$))")
_CONVERTED_NAME = re.compile(rb"\d{5}/img\d{8}\.png")


class PictureFiles(Source):
    def __init__(self, path: Path, files: Iterable[tuple[bytes, int]]) -> None:
        """Each file comes with a number that helps the subclass to open it."""
        self.path, self.location = path, str(path)
        self._label_files: list[tuple[bytes, int]] = []
        handles = array.array("q")

        def picture_names() -> Iterator[bytes]:
            for name, handle in files:
                if name.rpartition(b"/")[2].lower() == LABEL_FILE.encode():
                    self._label_files.append((name, handle))
                elif name.lower().endswith(_EXTENSIONS):
                    handles.append(handle)
                    yield name

        self._names = names.pack(picture_names())
        self._handles = np.asarray(handles)[self._names.argsort(kind="stable")]
        self._names.sort()

    @abstractmethod
    def _open_file(self, name: bytes, handle: int) -> IO[bytes]: ...

    def __len__(self) -> int:
        return len(self._names)

    def name(self, index: int) -> str:
        return names.to_text(self._names[index])

    @contextmanager
    def open(self, index: int) -> Iterator[Image.Image]:
        with self._open_file(self._names[index], int(self._handles[index])) as file:
            yield pictures.open_picture(file)

    def labels(self, from_folders: bool = False) -> Labels | None:
        if from_folders:
            return labels.from_folders(self._names, f"The folder layout of {self.path}")
        if not self._label_files:
            return None
        # Zipping a folder puts everything, this file included, one level down.
        name, handle = min(self._label_files, key=lambda file: (file[0].count(b"/"), file[0]))
        folder, origin = names.to_text(name[: -len(LABEL_FILE)]), str(self.path / names.to_text(name))
        paths = (
            path.removeprefix(folder) if path.startswith(folder) else f"../{path}" for path in names.texts(self._names)
        )
        try:
            with pictures.reading(origin), self._open_file(name, handle) as file:
                return labels.from_json(file, origin, paths)
        except pictures.Unreadable as reason:
            raise InputError(f"{origin} cannot be read: {reason}.") from reason

    def any_labels(self) -> Labels | None:
        return self.labels(from_folders=not self._label_files)


class Folder(PictureFiles):
    def __init__(self, path: Path) -> None:
        super().__init__(path, ((name, 0) for name in _walk(path, b"", {path.resolve()})))

    def _open_file(self, name: bytes, handle: int) -> IO[bytes]:
        return (self.path / os.fsdecode(name)).open("rb")

    def content(self, index: int) -> bytes:
        return (self.path / os.fsdecode(self._names[index])).read_bytes()

    def stamp(self) -> bytes:
        digest, folder = hashlib.sha256(), os.fsencode(self.path) + b"/"
        for name in self._names:
            digest.update(name + _file_stamp(folder + name))
        return digest.digest()


def _file_stamp(path: Path | bytes) -> bytes:
    """With the time of the last change, which a copy cannot set back as it can the time of modification."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return b"\0"
    return b"\0%d %d %d %d\0" % (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _walk(folder: Path, prefix: bytes, above: set[Path]) -> Iterator[bytes]:
    """Follows links, except those that lead back to a folder above."""
    with os.scandir(folder) as entries:
        for entry in entries:
            name = os.fsencode(entry.name)
            if _LITTER.search(name):
                continue
            if entry.is_dir():
                if (inner := Path(entry).resolve()) not in above:
                    yield from _walk(inner, prefix + name + b"/", above | {inner})
            elif entry.is_file() or not Path(entry).exists():  # a broken link is reported; a pipe would hang
                yield prefix + name


class _FilePerProcess:
    """An open file that each process opens for itself, since forked ones would share its position."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._owner: int | None = None

    def get(self) -> IO[bytes]:
        if self._owner != os.getpid():
            self._file, self._owner = self._path.open("rb"), os.getpid()
            weakref.finalize(self, self._file.close)
        return self._file

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return _FilePerProcess, (self._path,)


class Zip(PictureFiles):
    def __init__(self, path: Path) -> None:
        self._file = _FilePerProcess(path)
        sizes: set[int | None] = set()

        def files() -> Iterator[tuple[bytes, int]]:
            for member in zip_archive.members(self._file.get()):
                name = member.name.replace(b"\\", b"/")  # as some Windows tools write it
                if name != LABEL_FILE.encode() and len(sizes) < 2:
                    sizes.add(member.size if _CONVERTED_NAME.fullmatch(name) else None)
                if not _LITTER.search(name):
                    yield name, member.record

        try:
            super().__init__(path, files())
        except zipfile.BadZipFile as error:
            raise InputError(f"{path} is not a whole zip archive: {error}.") from error
        # dataset_tool's uncompressed PNGs of one shape have one size, which spares opening millions of them.
        self.uniform = len(sizes) == 1 and None not in sizes

    def _open_file(self, name: bytes, handle: int) -> IO[bytes]:
        return zip_archive.open_member(self._file.get(), handle)

    def content(self, index: int) -> bytes:
        return zip_archive.checksum(self._file.get(), int(self._handles[index]))

    def stamp(self) -> bytes:
        return _file_stamp(self.path)
