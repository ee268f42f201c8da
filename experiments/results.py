"""results.csv: one row for each run."""

import csv
import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stylegan2ada_bmc.config.arms import Arm, spelt
from stylegan2ada_bmc.config.presets import Values
from stylegan2ada_bmc.errors import InputError

from .files import Experiment

DEFAULT_PATH = Path(__file__).with_name("results.csv")


class Row(NamedTuple):
    experiment: str
    arm: str
    flags: str
    seed: int
    diverged: int
    score: float  # modes on the ring, the Fréchet distance on images
    oscillation: float
    shifting_difference: float
    cpu_seconds: float
    good_fraction: float = math.nan  # on the ring
    untrained_score: float = math.nan  # on images

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.experiment, self.arm, self.flags, self.seed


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


def select(rows: Sequence[Row], experiment: Experiment, arm: Arm, seeds: Sequence[int]) -> list[Row]:
    return [row for row in rows if row[:3] == (experiment.name, arm.entry.name, spelt(arm.own)) and row.seed in seeds]


def best_gains(rows: Sequence[Row], experiment: Experiment) -> dict[str, Values]:
    """Return the gains with the fewest divergences and then the best score, for each method that is fully tuned."""
    if experiment.tuning is None:
        return {}
    arms, seeds = experiment.tuning

    def badness(arm: Arm) -> tuple[int, float]:
        trial = select(rows, experiment, arm, seeds)
        losses = [-row.score - row.good_fraction if experiment.is_ring else row.score for row in trial]
        return sum(row.diverged for row in trial), statistics.fmean(losses)

    best = {}
    for name in dict.fromkeys(arm.entry.name for arm in arms):
        candidates = [arm for arm in arms if arm.entry.name == name]
        if all(len(select(rows, experiment, arm, seeds)) == len(seeds) for arm in candidates):
            best[name] = min(candidates, key=badness).own
    return best
