"""The names that scripts import from NVIDIA's `dnnlib.util`."""

import os
import pkgutil
import sys
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

from stylegan2ada_bmc.runtime.console import format_duration as format_time
from stylegan2ada_bmc.storage import downloads, files

__all__ = ["format_time"]


class EasyDict(dict):
    """A dict whose entries are also attributes."""

    __setattr__ = dict.__setitem__
    __delattr__ = dict.__delitem__

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(key)
        return self[key]


class Logger:
    """Until it is closed, sends standard error to standard output, and copies both to a file."""

    def __init__(self, file_name: str | None = None, file_mode: str = "w", should_flush: bool = True) -> None:
        self._replaced, self._should_flush = (sys.stdout, sys.stderr), should_flush
        self._targets = [sys.stdout, *([Path(file_name).open(file_mode)] if file_name else [])]  # noqa: SIM115
        sys.stdout = sys.stderr = self

    def write(self, text: str) -> None:
        for target in self._targets:
            target.write(text)
        if self._should_flush:
            self.flush()

    def flush(self) -> None:
        for target in self._targets:
            target.flush()

    def close(self, *_: object) -> None:
        sys.stdout, sys.stderr = self._replaced
        while len(self._targets) > 1:
            self._targets.pop().close()

    def __enter__(self) -> "Logger":
        return self

    __exit__ = close


def set_cache_dir(path: str) -> None:
    os.environ[files.CACHE_VARIABLE] = str(path)


def make_cache_dir_path(*paths: str) -> str:
    return str(files.cache_dir().joinpath(*paths))


def is_url(obj: Any, allow_file_urls: bool = False) -> bool:
    return isinstance(obj, str) and (downloads.is_url(obj) or (allow_file_urls and obj.startswith("file://")))


def open_url(url: str, *, return_filename: bool = False, **_: Any) -> Any:
    """Opens a path or a URL for reading. Downloads are always kept, in this package's cache."""
    if is_url(url):
        path = downloads.Download.of_url(url).fetch()
    elif is_url(url, allow_file_urls=True):
        path = Path(urllib.request.url2pathname(urllib.parse.urlparse(url).path))
    else:
        from stylegan2ada_bmc.snapshots.best import snapshot_file

        path = snapshot_file(Path(downloads.admit(str(url))))
    return str(path) if return_filename else path.open("rb")


get_obj_by_name = pkgutil.resolve_name


def call_func_by_name(*args: Any, func_name: str, **kwargs: Any) -> Any:
    return get_obj_by_name(func_name)(*args, **kwargs)


def construct_class_by_name(*args: Any, class_name: str, **kwargs: Any) -> Any:
    return get_obj_by_name(class_name)(*args, **kwargs)
