"""Runs whatever the protocol still lacks. Several processes may share one results file and output folder."""

import contextlib
import hashlib
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock

from stylegan2ada_bmc.devices import keep_freed_memory
from stylegan2ada_bmc.lab.ring import SIZES, train_ring
from stylegan2ada_bmc.lab.ring_report import ring_settings
from stylegan2ada_bmc.study.comparison import compare
from stylegan2ada_bmc.study.runs import read_run
from stylegan2ada_bmc.training import launch
from stylegan2ada_bmc.training.health import Diverged

from . import results
from .protocol import Arm, Experiment, Flags, Stage
from .results import Row


class Job(NamedTuple):
    experiment: Experiment
    arm: Arm
    flags: Flags
    stage: Stage

    def row(self, seed: int, *measures: float, **others: float) -> Row:
        return Row(self.experiment.name, self.arm.name, results.spelt(self.flags), seed, *measures, **others)  # type: ignore[arg-type]


def pending(rows: Sequence[Row], experiment: Experiment) -> Iterator[Job]:
    """Tuning first. On images it goes seed by seed, so that a study cut short has every arm."""

    def parts(stage: Stage) -> list[Stage]:
        return [stage] if experiment.is_ring else [stage._replace(seeds=(seed,)) for seed in stage.seeds]

    jobs = [
        Job(experiment, arm, flags, stage)
        for arm in experiment.arms
        if len(arm.candidates) > 1
        for flags in results.candidates(rows, experiment, arm)
        for stage in parts(experiment.tuning)
    ]
    for stage in parts(experiment.report):
        choices = ((arm, results.chosen(rows, experiment, arm)) for arm in experiment.arms)
        jobs += [Job(experiment, arm, flags, stage) for arm, flags in choices if flags is not None]
    return (job for job in jobs if not results.select(rows, experiment, job.arm, job.flags, job.stage.seeds))


def _on_the_ring(job: Job) -> list[Row]:
    seeds, began = job.stage.seeds, time.process_time()
    scores, _ = train_ring(ring_settings(job.experiment.flags | job.flags), SIZES["small"], seeds, job.stage.length)
    seconds = (time.process_time() - began) / len(seeds)
    columns = (scores[name] for name in ("diverged", "modes", "oscillation", "shifting_difference", "good_fraction"))
    return [
        job.row(seed, int(diverged), modes, oscillation, math.nan if shift is None else shift, seconds, good)
        for seed, diverged, modes, oscillation, shift, good in zip(seeds, *columns, strict=True)
    ]


def _on_images(job: Job, data: str, outdir: Path) -> list[Row]:
    (seed,), began = job.stage.seeds, time.process_time()
    folder = outdir / job.experiment.name / f"{job.stage.length}-kimg"
    own = {"data": data, "outdir": str(folder), "kimg": job.stage.length, "seed": seed, "resume": "auto"}
    try:
        run_dir, finished = launch.train(job.experiment.flags | job.flags | own)
    except Diverged:
        return [job.row(seed, 1, *[math.nan] * 3, time.process_time() - began)]
    if not finished:
        raise KeyboardInterrupt
    run = read_run(run_dir)
    comparison = compare([run])
    score, oscillation, shift, _ = comparison.settings[0].measures[seed]
    untrained = float(run.scores[comparison.metric].values[0])
    return [
        job.row(
            seed, 0, float(score), oscillation, float(shift), time.process_time() - began, untrained_score=untrained
        )
    ]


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
