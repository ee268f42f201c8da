"""Runs whatever the protocol still lacks. Several processes may share one results file and output folder."""

import contextlib
import hashlib
import itertools
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.lab.ring import SIZES, train_ring
from stylegan2ada_bmc.lab.ring_report import ring_settings
from stylegan2ada_bmc.run import launch
from stylegan2ada_bmc.run.divergence import Diverged
from stylegan2ada_bmc.runtime.devices import keep_freed_memory
from stylegan2ada_bmc.study.comparison import compare
from stylegan2ada_bmc.study.runs import read_run

from . import results
from .protocol import Arm, Experiment, Flags, Stage
from .results import Row


class Trial(NamedTuple):
    flags: Flags
    seed: int


class Job(NamedTuple):
    """One run on images, or several side by side on the ring."""

    experiment: Experiment
    arm: Arm
    trials: list[Trial]
    length: int

    def row(self, trial: Trial, diverged: bool, *measures: float, **others: Any) -> Row:
        key = self.experiment.name, self.arm.name, results.spelt(trial.flags), trial.seed
        return Row(*key, int(diverged), *map(float, measures), **others)


def pending(rows: Sequence[Row], experiment: Experiment) -> list[Job]:
    """Tuning first. On images it goes seed by seed, so that a study cut short has every arm."""

    def lacking(arm: Arm, options: list[Flags], stage: Stage) -> list[Job]:
        trials = [
            Trial(flags, seed)
            for flags, seed in itertools.product(options, stage.seeds)
            if not results.select(rows, experiment, arm, flags, [seed])
        ]
        groups = [trials] if experiment.is_ring else [[trial] for trial in trials]
        return [Job(experiment, arm, group, stage.length) for group in groups if group]

    tuning, reporting = list[Job](), list[Job]()
    for arm in experiment.arms:
        if (flags := results.chosen(rows, experiment, arm)) is None:
            tuning += lacking(arm, results.candidates(rows, experiment, arm), experiment.tuning)
        else:
            reporting += lacking(arm, [flags], experiment.report)
    return tuning + sorted(reporting, key=lambda job: job.trials[0].seed)


def _on_the_ring(job: Job) -> list[Row]:
    runs = [ring_settings(job.experiment.flags | flags | {"seed": seed}) for flags, seed in job.trials]
    began = time.process_time()
    scores, _ = train_ring(runs, SIZES["small"], job.length)
    seconds = (time.process_time() - began) / len(runs)
    columns = (scores[name] for name in ("diverged", "modes", "oscillation", "shifting_difference", "good_fraction"))
    return [
        job.row(trial, diverged, modes, oscillation, math.nan if shift is None else shift, seconds, good)
        for trial, diverged, modes, oscillation, shift, good in zip(job.trials, *columns, strict=True)
    ]


def _on_images(job: Job, data: str, outdir: Path) -> list[Row]:
    (trial,), began = job.trials, time.process_time()
    began_on_the_clock = time.time()
    folder = outdir / job.experiment.name / f"{job.length}-kimg"
    own = {"data": data, "outdir": str(folder), "kimg": job.length, "seed": trial.seed, "resume": "auto"}
    try:
        ending = launch.train(Settings(**job.experiment.flags | trial.flags | own))
    except Diverged:
        return [job.row(trial, True, *[math.nan] * 3, time.process_time() - began)]
    if ending.signal:
        sys.exit(128 + ending.signal)
    run, seconds = read_run(ending.directory), time.process_time() - began
    if run.ticks[0]["timestamp"] < began_on_the_clock:  # it was continued, and its earlier cost is not known
        seconds = math.nan
    comparison = compare([run])
    if comparison.kimg != job.length:
        raise InputError(f"The last snapshot of {ending.directory} has no score. Run the study again to measure it.")
    found = comparison.settings[0].measures[trial.seed]
    measures = found.score, found.oscillation, found.shifting_difference, seconds
    return [job.row(trial, False, *measures, untrained_score=float(comparison.curves[run].values[0]))]


def run(experiments: Sequence[Experiment], data: str, outdir: Path, path: Path) -> None:
    keep_freed_memory()
    locks = outdir / ".locks"
    locks.mkdir(parents=True, exist_ok=True)

    def waiting() -> list[Job]:
        with filelock.FileLock(locks / "results"):
            return [job for experiment in experiments for job in pending(results.read(path), experiment)]

    def take(job: Job) -> bool:
        name = hashlib.sha256(repr(job).encode()).hexdigest()[:16]
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(locks / name, blocking=False):
            if job in waiting():
                rows = _on_the_ring(job) if job.experiment.is_ring else _on_images(job, data, outdir)
                with filelock.FileLock(locks / "results"):
                    results.append(path, rows)
            return True
        return False

    while jobs := waiting():
        if not any(map(take, jobs)):
            time.sleep(5)
