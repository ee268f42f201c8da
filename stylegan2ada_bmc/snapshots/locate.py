"""Opens the snapshot that a file, a run directory, a URL, a place on the Hub or a short name stands for."""

import difflib
import logging
import os
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..storage.downloads import Download, admit, is_on_hub, is_url
from ..storage.hub import HubFile
from ..storage.records import OPTIONS_FILE
from .best import BEST, best_of_any_run, snapshot_file, snapshots_of_any_run
from .published import NAMED_NETWORKS, published_network
from .reading import read_any_snapshot as read_any_snapshot
from .reading import read_with_format
from .snapshot import Snapshot

log = logging.getLogger(__name__)


class OpenedNetwork(NamedTuple):
    snapshot: Snapshot
    format_name: str
    file: Path  # the one that was read: a run may have a newer one by now


def _is_run(path: Path) -> bool:
    return (path / OPTIONS_FILE).is_file() or bool(snapshots_of_any_run(path))


def _download_for(location: str | Path) -> Download | None:
    """A Path is always local. A short name gives way to a file or a run, but not to a folder of pictures."""
    if not isinstance(location, str):
        return None
    location = admit(location)
    if is_url(location):
        return Download.of_url(location)
    if is_on_hub(location):
        return HubFile.of_url(location)
    download = published_network(location)
    if download and (Path(location).is_file() or _is_run(Path(location))):
        return None
    return download


def _local_path(location: str | Path) -> Path:
    if isinstance(location, str):
        location = admit(location)
    return Path(os.path.expanduser(location))  # noqa: PTH111 (Path's own raises at a name such as ~old)


def is_local(location: str) -> bool:
    return _download_for(location) is None


def pending_download(location: str) -> Download | None:
    download = _download_for(location)
    return download if download and not download.is_cached() else None


def find_file(location: str | Path) -> Path:
    """Where the file is, or will be once it has been downloaded."""
    download = _download_for(location)
    return download.path if download else snapshot_file(_local_path(location))


def load_snapshot(location: str | Path) -> Snapshot:
    return open_network(location).snapshot


def open_network(location: str | Path) -> OpenedNetwork:
    """As load_snapshot, and also says what was read."""
    shown = admit(location) if isinstance(location, str) else str(location)
    if download := _download_for(location):
        return _open_download(download, shown)
    asked = _local_path(location)
    path = snapshot_file(asked)
    if not path.is_file():
        raise InputError(f"There is no snapshot file at {shown}{_hint(path)}.")
    if asked.is_dir():
        log.info(f"Using {path.name}, the run's {'best' if path == best_of_any_run(asked) else 'newest'} snapshot.")
    return _open_file(path, str(path))


def _hint(path: Path) -> str:
    if path.name == BEST:
        return ": no snapshot there has a score from its run, so name one"
    if not path.is_dir():
        alike = difflib.get_close_matches(str(path).lower().removesuffix(".pkl"), NAMED_NETWORKS, 1, 0.8)
        return f", and it is no short name, though {alike[0]} is" if alike else ""
    if _is_run(path):
        return ": that run has written no snapshot"
    if runs := sorted(folder for folder in path.iterdir() if snapshots_of_any_run(folder)):
        return f": it is a folder of runs, so name one, such as {runs[-1]}"
    return ": it is a folder, but not a run's"


def _open_file(path: Path, shown: str) -> OpenedNetwork:
    with path.open("rb") as file:
        return OpenedNetwork(*read_with_format(file, shown), path)


def _open_download(download: Download, location: str) -> OpenedNetwork:
    if isinstance(download, HubFile):  # its client knows whether the copy is the right file
        return _open_file(download.fetch(), download.url)

    def read() -> OpenedNetwork:
        path = download.fetch()
        try:
            return _open_file(path, location)
        except InputError:
            path.unlink(missing_ok=True)  # it must not stand in for the right file for ever
            raise

    if download.is_cached():
        try:
            return read()
        except InputError as error:
            log.warning(f"The copy in the cache is dropped. {error}")
    return read()
