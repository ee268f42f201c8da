"""Turns a sweep's runs that have ended into rows of results."""

import math
from pathlib import Path

import numpy as np

from stylegan2ada_bmc.config import stored_run
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.run import failure_log, rescue
from stylegan2ada_bmc.run.symptoms import frechet_curve
from stylegan2ada_bmc.storage.records import read_tick_means
from stylegan2ada_bmc.study.comparison import SHIFT
from stylegan2ada_bmc.study.runs import Run, find_runs, images

from .files import EXPERIMENTS, Experiment
from .results import Row


def rows_of(sweep_folder: Path) -> list[Row]:
    """The folder has the experiment's name. Its sweep may still be at work."""
    experiment = next((one for one in EXPERIMENTS if one.name == sweep_folder.resolve().name), None)
    if experiment is None:
        raise InputError(f"{sweep_folder} is not the folder of one of the study's sweeps.")
    return [_row(experiment, run) for run in find_runs([sweep_folder]) if _has_ended(run)]


def _has_ended(run: Run) -> bool:
    if run.diverged:
        return True
    if rescue.is_under_way(run.path):
        return False
    return max(frechet_curve(run.path), default=0) >= images(run.budget)


def _seconds(run_dir: Path, after_images: int = 0) -> float:
    ticks = [tick for tick in read_tick_means(run_dir) if images(tick["Progress/kimg"]) > after_images]
    return sum(tick["Timing/sec_per_tick"] + tick["Timing/maintenance_sec"] for tick in ticks)


def _row(experiment: Experiment, run: Run) -> Row:
    rescues = stored_run.read_run(run.path).rescues
    noticed: list[str] = [setback.kind for setback in (*rescues, *failure_log.recorded(run.path))]
    seconds = _seconds(run.path)
    for number, step in enumerate(rescues, 1):
        seconds += _seconds(rescue.failed_branch(run.path, number), step.good_state or 0)
    measures = math.nan, math.nan, math.nan
    if run.diverged:
        noticed.append("divergence")
    else:
        late = dict(list(frechet_curve(run.path).items())[-experiment.averaged :])
        scores, (kimg, shifts) = np.array(list(late.values())), run.series(SHIFT)
        measures = scores.mean(), np.ptp(scores), shifts[np.round(1000 * kimg) >= min(late)].mean()
    return Row(
        experiment.name, run.label, run.seed, int(run.diverged), *measures, "; ".join(noticed), len(rescues), seconds
    )
