"""Chooses the result to compare by, and for each run the scores of it that were measured as the others' were."""

from collections.abc import Sequence

from ..config.metrics import TORCHVISION
from ..errors import InputError
from .runs import Run, Scores

Curves = dict[Run, Scores]


def answers_to(result: str, wanted: str | None) -> bool:
    """Return whether `wanted` is the result's name or its metric's, as reported or as --metrics spells it."""
    spellings = result, result.replace(TORCHVISION, "")
    return wanted is None or any(wanted in (name, name.rpartition("_")[0]) for name in spellings)


def choose_scores(runs: Sequence[Run], wanted: str | None) -> tuple[str, Curves]:
    """Return the result to rank by, and its curves. What the runs measured as they trained comes first."""
    common = [name for name in runs[0].scores if all(name in run.scores for run in runs)]
    names = [wanted] if wanted in common else [name for name in common if answers_to(name, wanted)]
    if not names:
        held = "; ".join(dict.fromkeys(f"{run.name} has {', '.join(run.scores)}" for run in runs))
        raise InputError(
            f"The runs have no {wanted or 'metric'} in common, and different metrics cannot be ranked: {held}."
        )
    choices = [(name, curves) for name in names for curves in _like_curves(runs, name)]
    if not choices:
        raise _refusal({run: _fullest(run.scores[names[0]]) for run in runs}, names[0])

    def merit(choice: tuple[str, Curves]) -> tuple[int, int, int]:
        name, curves = choice
        asked_for = sum(any(answers_to(name, metric) for metric in run.own_metrics) for run in runs)
        own = sum(scores.is_own for scores in curves.values())
        return own, asked_for, sum(len(scores.kimg) for scores in curves.values())

    return max(choices, key=merit)


def with_like_scores(curves: Curves, others: Sequence[Run], metric: str) -> Curves:
    """Add those of the other runs that have been measured in the same way."""
    curves = dict(curves)
    for run in others:
        if run not in curves and (like := _scores_like(run, metric, curves)):
            curves[run] = _fullest(like)
    return curves


def refuse_if_unlike(run: Run, metric: str, curves: Curves) -> None:
    """Refuse a run that was measured otherwise. One that is only counted must still be of the same experiment."""
    if metric in run.scores and not _scores_like(run, metric, curves):
        raise _refusal(curves | {run: _fullest(run.scores[metric])}, metric)


def _fullest(candidates: Sequence[Scores]) -> Scores:
    return max(candidates, key=lambda scores: (scores.is_own, len(scores.kimg)))


def _like_curves(runs: Sequence[Run], metric: str) -> list[Curves]:
    """Return the runs' scores for each way of measuring that they all have."""
    found = []
    origins = {scores.method: (run, scores) for run in reversed(runs) for scores in run.scores[metric]}
    for origin, scores in origins.values():
        curves = with_like_scores({origin: scores}, runs, metric)
        if len(curves) == len(runs):
            found.append({run: curves[run] for run in runs})
    return found


def _scores_like(run: Run, metric: str, curves: Curves) -> list[Scores]:
    return [
        scores
        for scores in run.scores.get(metric, [])
        if not any(_difference(run, scores, other, theirs) for other, theirs in curves.items())
    ]


def _difference(run: Run, scores: Scores, other: Run, other_scores: Scores) -> str | None:
    """Return what keeps two runs' scores from being ranked, as far as both record it."""
    ours, theirs = scores.method, other_scores.method
    if ours.data_sha256 and theirs.data_sha256:
        if ours.data_sha256 != theirs.data_sha256:
            return "data"
    elif (run.data_name, run.size) != (other.data_name, other.size):
        return "data"
    if ours.samples != theirs.samples:
        return "sample counts"
    if ours.reals and theirs.reals and ours.reals != theirs.reals:
        return "numbers of real pictures"
    if ours.weights_sha256 and theirs.weights_sha256 and ours.weights_sha256 != theirs.weights_sha256:
        return "detector weights"
    return None


def _refusal(curves: Curves, metric: str) -> InputError:
    for run, scores in curves.items():
        for other, theirs in curves.items():
            if aspect := _difference(run, scores, other, theirs):
                return InputError(
                    f"{run.path} and {other.path} measured {metric} with different {aspect}, and cannot be ranked."
                )
    return InputError(f"The runs measured {metric} in different ways, and cannot be ranked.")
