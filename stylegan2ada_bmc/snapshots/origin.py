"""The run directory that a network lies in, which has the paths that the network leaves out."""

import json
from dataclasses import replace
from pathlib import Path

from ..storage.records import OPTIONS_FILE
from .snapshot import Snapshot


def run_directory_of(file: Path) -> Path | None:
    folder = file.resolve().parent
    return folder if file.is_file() and (folder / OPTIONS_FILE).is_file() else None


def with_data_path(snapshot: Snapshot, file: Path) -> Snapshot:
    """The snapshot, naming the data where its run last found it."""
    run_dir = run_directory_of(file)
    trained_on = snapshot.options.get("training_set_kwargs")
    if run_dir is None or not trained_on:
        return snapshot
    if trained_on.get("path") and not file.resolve().name.startswith("network-snapshot-"):
        return snapshot  # a visitor, which knows its own data
    try:
        path = json.loads((run_dir / OPTIONS_FILE).read_bytes())["training_set_kwargs"]["path"]
    except (OSError, ValueError, LookupError, TypeError):
        return snapshot  # the network itself is sound, and --data can still be given
    return replace(snapshot, options=snapshot.options | {"training_set_kwargs": trained_on | {"path": path}})
