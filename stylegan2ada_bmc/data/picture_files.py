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

from ..errors import InputError
from ..storage.own_files import SOFTWARE
from . import checksums, label_file, labels, names, pictures, zip_archive
from .formats.picture import Picture
from .own_output import CONVERTED_NAME, OwnOutput
from .samples import Window
from .source import Labels, Source

_LABEL_FILE = label_file.NAME.encode()
_EXTENSIONS = tuple(extension.encode() for extension in pictures.EXTENSIONS)
_LITTER = re.compile(rb"(^|/)(\.[^./]|(__MACOSX|@eaDir|\$RECYCLE\.BIN)(/|$))")


class PictureFiles(Source):
    def __init__(self, path: Path, files: Iterable[tuple[bytes, int]]) -> None:
        """Each file comes with a number that helps the subclass to open it."""
        self.path, self.location = path, str(path)
        self._label_files: list[tuple[bytes, int]] = []
        handles = array.array("q")
        output = OwnOutput(_LABEL_FILE)

        def picture_names() -> Iterator[bytes]:
            for name, handle in files:
                output.notice(name)
                if name.rpartition(b"/")[2].lower() == _LABEL_FILE:
                    self._label_files.append((name, handle))
                elif name.lower().endswith(_EXTENSIONS):
                    handles.append(handle)
                    yield name

        self._names = names.pack(picture_names())
        self._handles = np.asarray(handles)[self._names.argsort(kind="stable")]
        self._names.sort()
        self._leave_out(output)

    def _leave_out(self, output: OwnOutput) -> None:
        left_out = output.among(self._names, self._is_marked_as_ours)
        if left_out.any():
            output.report(int(left_out.sum()), self.location)
            self._names, self._handles = self._names[~left_out], self._handles[~left_out]
        self._label_files = [file for file in self._label_files if not file[0].startswith(tuple(output.folders))]

    def _is_marked_as_ours(self, index: int) -> bool:
        try:
            with pictures.reading(self.name(index)), self.open(index) as picture:
                return picture.software == SOFTWARE
        except pictures.Unreadable:
            return False

    @abstractmethod
    def _open_file(self, name: bytes, handle: int) -> IO[bytes]: ...

    def __len__(self) -> int:
        return len(self._names)

    def name(self, index: int) -> str:
        return names.to_text(self._names[index])

    @contextmanager
    def open(self, index: int) -> Iterator[Picture]:
        with self._open_file(self._names[index], int(self._handles[index])) as file:
            yield pictures.open_picture(file)

    def folder_labels(self, numbers_are_labels: bool = False) -> Labels | None:
        return labels.from_folders(self._names, f"The folder layout of {self.path}", numbers_are_labels)

    def has_class_folders(self) -> bool:
        converted = CONVERTED_NAME.search(self._names[0])  # its folders only keep the listings short
        return not converted and labels.all_in_class_folders(self._names)

    def has_label_file(self) -> bool:
        return bool(self._label_files)

    def _label_file(self) -> tuple[bytes, int]:
        """The topmost: zipping a folder puts everything, this file included, one level down."""
        return min(self._label_files, key=lambda file: (file[0].count(b"/"), file[0]))

    def has_stored_labels(self) -> bool:
        if not self._label_files:
            return False
        try:
            with pictures.reading(label_file.NAME), self._open_file(*self._label_file()) as file:
                return label_file.seems_to_have_labels(file)
        except pictures.Unreadable:
            return False

    def stored_window(self) -> Window | None:
        if not self._label_files:
            return None
        try:
            with pictures.reading(label_file.NAME), self._open_file(*self._label_file()) as file:
                return label_file.window_in(file)
        except pictures.Unreadable:
            return None

    def stored_labels(self) -> Labels | None:
        if not self._label_files:
            return None
        name, handle = self._label_file()
        folder, origin = names.to_text(name[: -len(_LABEL_FILE)]), str(self.path / names.to_text(name))
        paths = (
            path.removeprefix(folder) if path.startswith(folder) else f"../{path}" for path in names.texts(self._names)
        )
        try:
            with pictures.reading(origin), self._open_file(name, handle) as file:
                return labels.from_json(file, origin, paths)
        except pictures.Unreadable as reason:
            raise InputError(f"{origin} cannot be read: {reason}.") from reason


class Folder(PictureFiles):
    form = "a folder"

    def __init__(self, path: Path) -> None:
        super().__init__(path, ((name, 0) for name in _walk(path, b"", {path.resolve()})))

    def _open_file(self, name: bytes, handle: int) -> IO[bytes]:
        return (self.path / os.fsdecode(name)).open("rb")

    def content(self, index: int) -> bytes:
        return (self.path / os.fsdecode(self._names[index])).read_bytes()

    def checksum(self, index: int, limit: int) -> bytes:
        with self._open_file(self._names[index], 0) as file:
            return checksums.of_file(file, limit)

    def stamp(self) -> bytes:
        digest, folder = hashlib.sha256(), os.fsencode(self.path) + b"/"
        for name in self._names:
            digest.update(name + checksums.file_stamp(folder + name))
        return digest.digest()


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
    form = "a zip archive"

    def __init__(self, path: Path) -> None:
        self._file = _FilePerProcess(path)
        sizes: set[int | None] = set()

        def files() -> Iterator[tuple[bytes, int]]:
            for member in zip_archive.members(self._file.get()):
                name = member.name.replace(b"\\", b"/")  # as some Windows tools write it
                if name != _LABEL_FILE and len(sizes) < 2:
                    sizes.add(member.size if CONVERTED_NAME.fullmatch(name) else None)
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

    def checksum(self, index: int, limit: int) -> bytes:
        return self.content(index)

    def stamp(self) -> bytes:
        return checksums.file_stamp(self.path)
