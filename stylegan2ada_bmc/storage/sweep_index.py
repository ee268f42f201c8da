"""The list of a sweep's runs. It is written after the report, and so marks a sweep that has ended."""

import json
from pathlib import Path
from typing import Any

from ..errors import InputError
from .files import atomic_path
from .own_files import SOFTWARE

INDEX_FILE = "sweep-runs.json"
VERSION = 1

Listed = dict[str, Any]  # a run's arm, own settings and seed, and its directory or its scores


def _content(runs: list[Listed]) -> bytes:
    return json.dumps({"made_by": SOFTWARE, "version": VERSION, "runs": runs}, indent=2).encode() + b"\n"


def write_index(folder: Path, runs: list[Listed]) -> None:
    with atomic_path(folder / INDEX_FILE) as partial:
        partial.write_bytes(_content(runs))


def has_index(folder: Path, runs: list[Listed]) -> bool:
    """Return whether the folder's last report was of just these runs."""
    return (folder / INDEX_FILE).is_file() and (folder / INDEX_FILE).read_bytes() == _content(runs)


def remove_index(folder: Path) -> None:
    (folder / INDEX_FILE).unlink(missing_ok=True)


def read_index(folder: Path) -> list[Listed]:
    path = folder / INDEX_FILE
    try:
        index = json.loads(path.read_bytes())
        if index["version"] > VERSION:
            raise InputError(f"{path} was written by a newer release.")
        return list(index["runs"])
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is not a sweep's list of runs.") from error
