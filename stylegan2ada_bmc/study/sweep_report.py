"""Compares the runs of a sweep that has ended, arm by arm."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import InputError
from ..storage.sweep_index import has_index, write_index
from .comparison import Comparison, compare
from .like_scores import answers_to, choose_scores
from .recipes import Recipe
from .report import write_report
from .runs import Run, read_run
from .trials import Trial

log = logging.getLogger(__name__)

Runs = dict[Trial, Run]


def write_sweep_report(
    trials: Sequence[Trial],
    directories: Mapping[str, Path],
    outdir: Path,
    recipe: Recipe | None,
    notes: Sequence[str],
    overwrite: bool,
) -> None:
    listed = [
        {
            "arm": trial.arm.entry.name,
            "settings": trial.arm.own,
            "seed": trial.settings.seed,
            "kimg": trial.settings.kimg,
            "directory": directories[trial.name].name,
        }
        for trial in trials
    ]
    if has_index(outdir, listed) and (outdir / "comparison.html").exists():
        log.info(f"Every run is done. The report is {outdir / 'comparison.html'}")
        return
    runs = {trial: read_run(directories[trial.name].resolve(), trial.record) for trial in trials}
    groups = [group for group in _measured_alike(runs) if not all(run.diverged for run in group.values())]
    if not groups:
        write_index(outdir, listed)
        raise InputError("Every run diverged, so there is nothing to compare.")
    for number, group in enumerate(groups, 1):
        log.info("")
        comparison = _comparison(group, recipe, notes)
        if left_out := len(runs) - len(group):
            comparison.notes.append(
                f"{left_out} of the sweep's runs were measured on other data or in another way, and are not in this "
                "report. Unless they diverged, they are in one of their own."
            )
        write_report(comparison, outdir if number == 1 else outdir / f"report-{number}", overwrite)
    write_index(outdir, listed)


def _measured_alike(runs: Runs) -> list[Runs]:
    """Return the runs in groups of arms whose scores can be ranked: one group, unless the data or the metric varies."""
    arms: dict[int, Runs] = {}
    for trial, run in runs.items():
        arms.setdefault(id(trial.arm), {})[trial] = run
    groups: list[Runs] = []
    for arm in arms.values():
        if group := next((group for group in groups if _can_be_ranked(group, arm)), None):
            group.update(arm)
        else:
            groups.append(arm)
    return groups


def _can_be_ranked(*sides: Runs) -> bool:
    examples = [next((run for run in side.values() if run.scores), None) for side in sides]
    if None in examples:
        return True
    try:
        choose_scores([run for run in examples if run], None)
    except InputError:
        return False
    return True


def _comparison(runs: Runs, recipe: Recipe | None, notes: Sequence[str]) -> Comparison:
    metric = None
    if recipe and any(answers_to(result, recipe.metric) for run in runs.values() for result in run.scores):
        metric = recipe.metric
    comparison = compare(
        list(runs.values()),
        metric,
        baseline=next(iter(runs.values())).path,
        use_best=bool(recipe and recipe.use_best),
        at_ends=len({trial.settings.kimg for trial in runs}) > 1,
    )
    if recipe:
        published = {run: trial.arm.entry.published for trial, run in runs.items()}
        for setting in comparison.settings:
            setting.published = published[setting.runs[0]]
        comparison.notes += [f"The paper's figures are {recipe.metric} from {recipe.source}.", *notes]
    return comparison
