"""results.csv: one row for each run, and the protocol's rule for which have failed."""

import csv
import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stylegan2ada_bmc.errors import InputError

from .files import Experiment

DEFAULT_PATH = Path(__file__).with_name("results.csv")
_MARGIN = 50


class Row(NamedTuple):
    experiment: str
    arm: str
    seed: int
    diverged: int
    score: float
    oscillation: float
    shifting_difference: float
    noticed: str  # the kinds of failure that the trainer reported or answered, in order
    rescues: int
    seconds: float

    @property
    def key(self) -> tuple[str, str, int]:
        return self.experiment, self.arm, self.seed


def read(path: Path) -> list[Row]:
    """Return the rows. Refuse a file of another kind, so that nothing is ever appended to one."""
    text = path.read_text(errors="replace") if path.exists() else ""
    if text and not text.startswith(",".join(Row._fields)):
        raise InputError(f"{path} is not a results file of this study: give another --results.")
    lines = csv.reader(line for line in text.splitlines()[1:] if line.strip())
    kinds = Row.__annotations__.values()
    try:
        return [Row(*(kind(cell) for kind, cell in zip(kinds, line, strict=True))) for line in lines]
    except ValueError as error:
        raise InputError(f"{path} has a damaged row ({error}).") from error


def append(path: Path, rows: Sequence[Row]) -> None:
    with path.open("a", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        if file.tell() == 0:
            writer.writerow(Row._fields)
        writer.writerows([f"{cell:.5g}" if isinstance(cell, float) else cell for cell in row] for row in rows)


def select(rows: Sequence[Row], experiment: Experiment, arm: str) -> list[Row]:
    return [row for row in rows if (row.experiment, row.arm) == (experiment.name, arm)]


def of_whole_seeds(rows: Sequence[Row], experiments: Sequence[Experiment]) -> list[Row]:
    """Return the rows of the seeds on which every arm has ended. Runs that diverge end first."""
    ended, whole = {row.key for row in rows}, set()
    for experiment in experiments:
        for seed in experiment.seeds:
            keys = {(experiment.name, arm, seed) for arm in experiment.arms}
            if keys <= ended:
                whole |= keys
    return [row for row in rows if row.key in whole]


def threshold(rows: Sequence[Row], experiment: Experiment) -> float:
    """Return the score above which a run has failed."""
    healthy = [row.score for row in select(rows, experiment, "healthy") if not row.diverged]
    return statistics.median(healthy) + _MARGIN if healthy else math.nan


def has_failed(row: Row, limit: float) -> bool:
    return bool(row.diverged) or row.score > limit
