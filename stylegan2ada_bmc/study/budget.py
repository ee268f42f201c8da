"""Decides at how many kimg the runs are compared, and which of them have a score there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .like_scores import Curves, choose_scores, refuse_if_unlike, with_like_scores
from .runs import Run, Scores, images

UNFINISHED, UNSCORED = "unfinished", "no score"
_SLACK = 0.01  # ticks end on whole batches, so the snapshots of runs with different batches drift apart


class LeftOut(NamedTuple):
    run: Run
    status: str
    reason: str


@dataclass(frozen=True)
class Field:
    """The runs that can be compared, and those that cannot. Diverged ones are in neither."""

    metric: str
    kimg: float
    curves: Curves
    positions: dict[Run, int]  # of each run's score at that kimg, in its curve
    left_out: list[LeftOut]


def choose_field(runs: Sequence[Run], wanted: str | None, kimg: float | None, at_ends: bool = False) -> Field:
    """Return the runs that have reached `kimg`, or else the finished ones, or if there are none, the unfinished.

    With `at_ends`, each finished run counts at its own budget.
    """
    if at_ends and kimg is not None:
        raise InputError("--at-ends and --kimg each say where to compare, so give only one.")
    if not (healthy := [run for run in runs if not run.diverged]):
        raise InputError("Every run diverged, so there is nothing to compare.")
    if not (scored := [run for run in healthy if run.scores]):
        raise InputError("No run has a score: train with --metrics, or score their snapshots with calc_metrics.py.")
    if kimg is not None:
        entrants = [run for run in scored if images(run.reached) >= images(kimg)]
        if not entrants:
            raise InputError(f"No run with scores has reached --kimg={kimg:g}.")
    elif any(run.finished for run in _deciding(scored)):
        entrants = [run for run in scored if run.finished]
    else:
        entrants = scored
    metric, curves = choose_scores(_deciding(entrants), wanted)
    curves = with_like_scores(curves, entrants, metric)
    if kimg is None:
        # A job can be stopped, or its evaluation fail, between the last tick and the last score.
        complete = {run: scores for run, scores in curves.items() if _position(run, scores, run.budget) is not None}
        curves = complete or curves
        if at_ends and not complete:
            raise InputError(f"No run has {metric} at its end.")
        kimg = max(run.budget for run in curves) if at_ends else _shared_kimg(curves, metric)
    found = {run: _position(run, scores, run.budget if at_ends else kimg) for run, scores in curves.items()}
    positions = {run: position for run, position in found.items() if position is not None}
    if not positions:
        raise InputError(f"No run has {metric} at --kimg={kimg:g}: scores exist only at snapshots.")
    curves = {run: curves[run] for run in positions}
    for run in runs:
        if run.diverged:
            refuse_if_unlike(run, metric, curves)
    left_out = [
        _why_left_out(run, metric, run.budget if at_ends else kimg, run in found)
        for run in healthy
        if run not in positions
    ]
    return Field(metric, kimg, curves, positions, left_out)


def _deciding(runs: Sequence[Run]) -> Sequence[Run]:
    """Return the runs that choose the metric. One with only calc_metrics' scores may join, but not block."""
    return [run for run in runs if run.scored_itself] or runs


def _position(run: Run, scores: Scores, kimg: float) -> int | None:
    """Return where the run's score at `kimg` is. It is never an earlier one, and later by under a batch or 1%."""
    excess = np.round(1000 * scores.kimg) - images(kimg)
    (close,) = np.nonzero((excess >= 0) & (excess < max(run.batch, _SLACK * images(kimg))))
    return int(close[0]) if len(close) else None


def _shared_kimg(curves: Curves, metric: str) -> float:
    """Return the latest point at which the most runs have a score. For runs of one budget, that is the budget."""
    points = set()
    for run, scores in curves.items():
        for kimg in scores.kimg.tolist():
            if images(kimg) >= images(run.budget):
                points.add(run.budget)
            elif images(kimg) > run.batch:  # the first is the untrained network's
                points.add(kimg)
    if not points:
        raise InputError(f"No run has {metric} for more than its untrained network.")

    def scored_at(kimg: float) -> int:
        return sum(_position(run, scores, kimg) is not None for run, scores in curves.items())

    budgets = {run.budget for run in curves}
    return max(points, key=lambda kimg: (scored_at(kimg), kimg in budgets, kimg))


def _why_left_out(run: Run, metric: str, kimg: float, was_candidate: bool) -> LeftOut:
    if not run.finished:
        reason = f"it has reached {run.reached:g} of {run.budget:g} kimg"
        if was_candidate and run.reached >= kimg:
            reason += f", and has no {metric} at {kimg:g}"
        return LeftOut(run, UNFINISHED, reason)
    if images(run.reached) < images(kimg):
        return LeftOut(run, UNSCORED, f"it ends at {run.reached:g} kimg")
    if was_candidate:
        return LeftOut(run, UNSCORED, f"it has no {metric} at {kimg:g} kimg")
    return LeftOut(run, UNSCORED, f"its last snapshot, at {run.reached:g} kimg, has no {metric} like the others'")
