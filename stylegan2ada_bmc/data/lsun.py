"""LSUN's LMDB folders: encoded pictures in the order of their keys."""

import io
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lmdb

from ..errors import InputError
from . import checksums, names, pictures
from .formats.picture import Picture
from .source import Source

_KEY_END = b"."  # NumPy would drop a key's trailing zero bytes
# LMDB lets a process open a folder only once. Read-only and without locks, a handle survives a fork.
_open_databases: weakref.WeakValueDictionary[Path, Any] = weakref.WeakValueDictionary()


class Lsun(Source):
    form = "an LMDB database"
    is_lsun = True

    def __init__(self, path: Path) -> None:
        self.path, self.location = path.resolve(), str(path)
        self._database: Any = None
        try:
            with self._begin() as transaction:
                self._keys = names.pack(key + _KEY_END for key in transaction.cursor().iternext(values=False))
        except lmdb.Error as error:
            raise InputError(f"{path} is not a whole LMDB database ({error}).") from error

    def _begin(self, buffers: bool = False) -> Any:
        if self._database is None:
            database = _open_databases.get(self.path)
            if database is None:
                database = _open_databases[self.path] = lmdb.open(
                    str(self.path), readonly=True, lock=False, readahead=False
                )
            # Reading past the end of a file that was cut short would crash the process.
            if (database.info()["last_pgno"] + 1) * database.stat()["psize"] > (self.path / "data.mdb").stat().st_size:
                raise lmdb.Error("data.mdb is cut short")
            self._database = database
        return self._database.begin(buffers=buffers)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_database": None}

    def __len__(self) -> int:
        return len(self._keys)

    def name(self, index: int) -> str:
        return names.to_text(self._keys[index][:-1])

    def content(self, index: int) -> bytes:
        with self._begin() as transaction:
            return transaction.get(self._keys[index][:-1])

    def checksum(self, index: int, limit: int) -> bytes:
        with self._begin(buffers=True) as transaction:
            return checksums.of_bytes(transaction.get(self._keys[index][:-1]), limit)

    def stamp(self) -> bytes:
        return checksums.file_stamp(self.path / "data.mdb")

    @contextmanager
    def open(self, index: int) -> Iterator[Picture]:
        yield pictures.open_picture(io.BytesIO(self.content(index)))
