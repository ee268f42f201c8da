"""Groups runs into settings, and measures each setting against the baseline on paired seeds."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.stats

from ..config.metrics import higher_is_better
from ..errors import InputError
from .budget import Field, LeftOut, choose_field
from .like_scores import Curves
from .names import name_settings
from .runs import Run, Scores, images

LAST_SHARE = 1 / 7  # the BMC paper's last day of seven
SHIFT = "Progress/shifting_difference"


class Measures(NamedTuple):
    """What one run is judged by. NaN where there is nothing to go on."""

    score: float
    oscillation: float
    shifting_difference: float
    hours: float
    kimg: float  # where the score was taken


class Difference(NamedTuple):
    pairs: int
    mean: float = math.nan
    low: float = math.nan  # the 95% interval
    high: float = math.nan


_NO_DIFFERENCE = Difference(0)


@dataclass
class Setting:
    name: str
    differences: str  # from the other settings, of which the name may have only some
    runs: list[Run]
    measures: dict[int, Measures] = field(default_factory=dict)  # by seed, for the runs that did not diverge
    difference: Difference = _NO_DIFFERENCE
    verdict: str = "baseline"
    kimg_to_target: list[float] = field(default_factory=list)  # for the runs that reach it
    published: str = ""

    def mean(self, measure: str) -> float:
        return float(np.mean([getattr(one, measure) for one in self.measures.values()] or [math.nan]))

    @property
    def rescued(self) -> int:
        return sum(run.rescues > 0 for run in self.runs)

    @property
    def spread(self) -> float:
        scores = [one.score for one in self.measures.values()]
        return float(np.std(scores, ddof=1)) if len(scores) > 1 else math.nan


@dataclass
class Comparison:
    metric: str
    kimg: float  # where the runs are compared
    use_best: bool
    target: float
    settings: list[Setting]  # the baseline first
    curves: Curves  # of the runs that are compared
    left_out: list[LeftOut]
    notes: list[str]
    at_ends: bool = False  # whether each run counts at its own budget, of which `kimg` is the largest

    @property
    def samples(self) -> int:
        return next(iter(self.curves.values())).method.samples


def paired_difference(ours: Mapping[int, float], baseline: Mapping[int, float]) -> Difference:
    """Return Student's interval for the mean of the differences between runs of the same seed."""
    differences = np.array([ours[seed] - baseline[seed] for seed in ours if seed in baseline])
    if len(differences) < 2:
        return Difference(len(differences), *differences)
    mean, reach = differences.mean(), scipy.stats.t.ppf(0.975, len(differences) - 1) * scipy.stats.sem(differences)
    return Difference(len(differences), mean, mean - reach, mean + reach)


def _verdict(setting: Setting, sign: int) -> str:
    difference = setting.difference
    if not setting.measures:
        return "every run diverged"
    if difference.pairs < 2:
        return f"cannot tell from noise: {'one seed' if difference.pairs else 'no seed'} in common with the baseline"
    if not (difference.low > 0 or difference.high < 0):
        return "within noise"
    return ("better" if sign * difference.mean > 0 else "worse") + " than the baseline"


def _group(runs: Sequence[Run]) -> list[Setting]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        group = groups.setdefault(_key(run), [])
        if twin := next((other for other in group if other.seed == run.seed), None):
            raise InputError(f"{twin.path} and {run.path} have the same settings and seed: give only one of them.")
        group.append(run)
    names = name_settings([group[0] for group in groups.values()])
    return [Setting(*name, group) for name, group in zip(names, groups.values(), strict=True)]


def _key(run: Run) -> str:
    # A preset's 10 and a flag's 10.0 are one value.
    return json.dumps(json.loads(json.dumps(run.settings), parse_int=float), sort_keys=True)


def _baseline(settings: Sequence[Setting], runs: Sequence[Run], path: Path | None) -> Setting:
    if path is None:
        return min(settings, key=lambda setting: setting.runs[0].has_controller)
    if not (named := next((run for run in runs if run.path == path.resolve()), None)):
        raise InputError(f"--baseline={path} is not one of the runs.")
    for setting in settings:
        if _key(setting.runs[0]) == _key(named):
            return setting
    raise InputError(f"The baseline, {path}, is unfinished or has no score to compare, as are its other seeds.")


def _measure(run: Run, scores: Scores, position: int, sign: int, use_best: bool) -> Measures:
    at, values = scores.kimg[: position + 1], scores.values[: position + 1]
    kimg = at[-1]
    # At least the last two evaluations, but never the untrained network's.
    start = min((1 - LAST_SHARE) * kimg, at[-2]) if len(at) > 2 else (1 - LAST_SHARE) * kimg
    late = values[at >= start]
    ticks, shifts = run.series(SHIFT)
    shifts = shifts[(ticks >= start) & (ticks <= kimg)]
    return Measures(
        sign * (sign * values).max() if use_best else values[-1],
        float(np.ptp(late)) if len(late) > 1 else math.nan,
        shifts.mean() if len(shifts) else math.nan,
        float(run.hours_at(kimg)),
        kimg,
    )


def compare(
    runs: Sequence[Run],
    metric: str | None = None,
    baseline: Path | None = None,
    target: float | None = None,
    use_best: bool = False,
    kimg: float | None = None,
    at_ends: bool = False,
) -> Comparison:
    chosen = choose_field(runs, metric, kimg, at_ends)
    sign = 1 if higher_is_better(chosen.metric) else -1
    settings = _group([run for run in runs if run.diverged or run in chosen.curves])
    first = _baseline(settings, runs, baseline)
    settings.sort(key=lambda setting: setting is not first)
    for setting in settings:
        setting.measures = {
            run.seed: _measure(run, chosen.curves[run], chosen.positions[run], sign, use_best)
            for run in setting.runs
            if not run.diverged
        }
    target = first.mean("score") if target is None else target
    for setting in settings:
        for run in (run for run in setting.runs if not run.diverged):
            scores = chosen.curves[run]
            (good_enough,) = np.nonzero(sign * scores.values[: chosen.positions[run] + 1] >= sign * target)
            setting.kimg_to_target += scores.kimg[good_enough[:1]].tolist()
        if setting is not first:
            by_seed = ({seed: one.score for seed, one in side.measures.items()} for side in (setting, first))
            setting.difference = paired_difference(*by_seed)
            setting.verdict = _verdict(setting, sign)
    notes = _notes(chosen, settings)
    return Comparison(
        chosen.metric, chosen.kimg, use_best, target, settings, chosen.curves, chosen.left_out, notes, at_ends
    )


def _notes(chosen: Field, settings: Sequence[Setting]) -> list[str]:
    notes = []
    where = f"{chosen.kimg:g} kimg"
    if not any(run.finished for run in chosen.curves):
        notes.append(f"None of these runs has finished, so the scores at {where} are not final.")
    elif any(images(run.budget) > images(chosen.kimg) for run in chosen.curves):
        notes.append(f"Some runs go on beyond {where}, so their scores here are not their last.")
    latest = max(one.kimg for setting in settings for one in setting.measures.values())
    if images(latest) > images(chosen.kimg):
        notes.append(f"Ticks end on whole batches, so the scores are taken at up to {latest:g} kimg.")
    if any(run.diverged for setting in settings for run in setting.runs):
        notes.append("Runs that diverged are counted, and left out of the means, which flatters their settings.")
    if any(setting.rescued for setting in settings):
        notes.append("Rescued runs went on with more damping than their flags say. Their hours leave out what failed.")
    if len(settings) > 2:
        notes.append(
            "Each interval stands alone: of twenty settings that do nothing, about one would still get a verdict."
        )
    if not all(scores.method.data_sha256 for scores in chosen.curves.values()):
        notes.append(
            "NVIDIA's runs do not record their data's content, so the data was matched by name and resolution."
        )
    return notes
