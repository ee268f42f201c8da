"""Finds the run that an arm forks on each seed."""

import functools
import glob
from pathlib import Path
from typing import NamedTuple

from ..config.stored_run import read_run
from ..errors import InputError
from ..run.forks import RUN_AT_IMAGES, Parent, find_parent
from ..run.result import Run
from ..storage.records import DIVERGED_FILE, OPTIONS_FILE, read_records


class Trunk(NamedTuple):
    parent: Parent
    began: float | None  # the time of its first tick, which no move or copy changes
    is_per_seed: bool
    label: str  # the same on every seed


class Trunks:
    def __init__(self) -> None:
        self._runs_in = functools.cache(_runs_by_seed)
        self._found = functools.cache(_parent_and_its_beginning)

    def of(self, location: str, seed: int) -> Trunk:
        """`location` is what train.py's --fork takes, or a folder or pattern that has a run for each seed."""
        place, state = location, ""
        if not Path(location).exists() and (pinned := RUN_AT_IMAGES.fullmatch(location)):
            place, state = pinned[1], f"@{pinned[2]}"
        label = "/".join(Path(place).resolve().parts[-2:]) + state
        by_seed = self._runs_in(place)
        if not by_seed:
            return Trunk(*self._found(location), False, label)
        runs = by_seed.get(seed, [])
        if not runs:
            raise InputError(f"--fork={location} has no run with the seed {seed}.")
        if len(runs) > 1:
            raise InputError(
                f"--fork={location} has several runs with the seed {seed}, {runs[0].name} and {runs[1].name}: "
                "choose among them with a pattern, such as FOLDER/*-gamma10."
            )
        if not (state or (runs[0] / DIVERGED_FILE).exists() or Run(runs[0]).finished):
            raise InputError(f"{runs[0]} has not finished, so it is too early to fork it.")
        return Trunk(*self._found(f"{runs[0]}{state}"), True, label)


def _runs_by_seed(place: str) -> dict[int, list[Path]]:
    """Return the runs in that folder or of that pattern. For a single run or a file, return none."""
    path = Path(place)
    if path.is_file() or (path / OPTIONS_FILE).exists():
        return {}
    # Path.glob takes no absolute pattern.
    candidates = path.glob("[!.]*") if path.is_dir() else map(Path, glob.glob(place))  # noqa: PTH207
    runs: dict[int, list[Path]] = {}
    for run_dir in sorted(candidates):
        if (run_dir / OPTIONS_FILE).exists():
            runs.setdefault(read_run(run_dir).settings.seed, []).append(run_dir)
    return runs


def _parent_and_its_beginning(location: str) -> tuple[Parent, float | None]:
    parent = find_parent(location)
    ticks = read_records(parent.run.path / "stats.jsonl")
    return parent, ticks[0].get("timestamp") if ticks else None
