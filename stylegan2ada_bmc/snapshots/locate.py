"""Opens the snapshot that a path or a URL stands for."""

from pathlib import Path

from ..downloads import Download, is_url
from ..errors import InputError
from .native import read_snapshot
from .snapshot import Snapshot, summarise


def _download_for(location: str) -> Download | None:
    return Download.of_url(location) if is_url(location) else None


def pending_download(location: str) -> Download | None:
    download = _download_for(location)
    return download if download and not download.is_cached() else None


def load_snapshot(location: str | Path) -> Snapshot:
    """Nothing in the file is run, and each network is known to fit its settings before any is built."""
    download = _download_for(str(location))
    path = download.fetch() if download else Path(location).expanduser()
    if not path.is_file():
        raise InputError(f"There is no snapshot file at {location}.")
    try:
        snapshot = read_snapshot(path)
        for role in ("G", "D", "G_ema"):
            if misfits := snapshot.networks[role].misfits(snapshot.networks[role].config):
                raise ValueError(f"in {role}, {summarise(misfits)}")
    except (
        OSError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
    ) as error:
        if download:
            path.unlink()  # perhaps an error page, which must not stand in for the file for ever
        raise InputError(f"{location} is not a whole snapshot ({error}).") from error
    return snapshot
