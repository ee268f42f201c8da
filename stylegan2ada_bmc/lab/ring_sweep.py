"""One worker of a sweep on the ring. The runs of an entry train side by side, as `lab ring`'s seeds do."""

import json
import logging
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..config.arms import NOTHING_TO_COMPARE, Arm, arms_of
from ..config.controllers import Controllers
from ..config.fields import flag_of
from ..config.settings import DEFAULTS, Settings
from ..config.sweep_file import RingOptions, Sweep
from ..engine.control import check_options
from ..engine.plugins import Plugins
from ..errors import InputError
from ..run.directory import check_outdir
from ..runtime.console import format_table
from ..runtime.devices import keep_freed_memory
from ..storage.files import atomic_path
from ..storage.own_files import LAB_FOOTER, check_replaceable
from ..storage.shared_work import Progress, SharedWork, job_name
from ..storage.sweep_index import INDEX_FILE, has_index, write_index
from .ring import MAX_SIDE_BY_SIDE, SIZES, train_ring
from .ring_report import ring_settings

log = logging.getLogger(__name__)

TABLE_FILE = "ring-sweep.txt"
_READ_BY_THE_RING = (*Controllers.model_fields, "loss", "gamma", "r2_gamma")


class _Trial(NamedTuple):
    arm: Arm
    settings: Settings
    scores_path: Path


def run_ring_sweep(
    sweep: Sweep, options: RingOptions, plugins: Plugins = Plugins(), dry_run: bool = False, overwrite: bool = False
) -> None:
    """Work until no run is left to take. A stopped worker loses only the runs that were under way."""
    common = {"loss": "wgan"} | sweep.common
    outdir = Path(common.pop("outdir", "sweeps/ring"))
    check_outdir(outdir)
    check_replaceable(outdir, [TABLE_FILE, INDEX_FILE], overwrite)
    arms = _trials_by_arm(replace(sweep, common=common), options, plugins, outdir)
    log.info(f"{len(arms)} settings x {len(sweep.seeds)} seeds, in {outdir}")
    if dry_run:
        log.info("\n".join([*(f"  {trials[0].arm.title}" for trials in arms), "Dry run: nothing was trained."]))
        return
    keep_freed_memory()
    batches = {job_name([trial.scores_path.name for trial in batch]): batch for batch in _batches(arms)}
    with SharedWork(outdir) as work:
        for name in work.take(batches, lambda name: Progress.TO_DO if _unscored(batches[name]) else Progress.DONE):
            _train(_unscored(batches[name]), options, plugins)
        if work.is_last:
            _write_report(arms, options, outdir)
        else:
            log.info(work.farewell())


def _trials_by_arm(sweep: Sweep, options: RingOptions, plugins: Plugins, outdir: Path) -> list[list[_Trial]]:
    arms: dict[Path, list[_Trial]] = {}
    for arm in arms_of(sweep):
        for name in arm.given:
            if name not in _READ_BY_THE_RING:
                raise InputError(f"{flag_of(name)} has no meaning on the ring.")
        settings = ring_settings(arm.given, options.size)
        for controller in plugins.needed_by(settings).controllers:
            check_options(controller, settings.own_controllers[controller.__name__])
        # Without the defaults, so that a setting that a later release adds leaves the files' names alone.
        values = {name: value for name, value in settings if name in _READ_BY_THE_RING and value != DEFAULTS[name]}
        stem = job_name([values, options.steps, options.size])
        trials = [
            _Trial(arm, settings.derive(seed=seed), outdir / "ring-runs" / f"{stem}-seed{seed}.json")
            for seed in sweep.seeds
        ]
        first = arms.setdefault(trials[0].scores_path, trials)[0].arm
        if first.entry is not arm.entry:
            log.info(f"{arm.title} has the settings of {first.title}, and is left out.")
    if len(arms) < 2 and not sweep.entries:
        raise InputError(NOTHING_TO_COMPARE)
    return list(arms.values())


def _batches(arms: Sequence[list[_Trial]]) -> list[list[_Trial]]:
    """Return the trials in batches, each with one name, one loss and one set of controllers."""
    groups: dict[tuple[str, ...], list[_Trial]] = {}
    for trials in arms:
        arm, settings, _ = trials[0]
        controllers = [*(row.short for row in settings.built_in_controllers), *settings.own_controllers]
        groups.setdefault((arm.entry.name, settings.loss, *controllers), []).extend(trials)
    return [
        group[start : start + MAX_SIDE_BY_SIDE]
        for group in groups.values()
        for start in range(0, len(group), MAX_SIDE_BY_SIDE)
    ]


def _unscored(batch: Sequence[_Trial]) -> list[_Trial]:
    return [trial for trial in batch if not trial.scores_path.exists()]


def _train(batch: Sequence[_Trial], options: RingOptions, plugins: Plugins) -> None:
    log.info(f"{len(batch)} runs of {'; '.join(dict.fromkeys(trial.arm.title for trial in batch))}")
    runs, began = [trial.settings for trial in batch], time.process_time()
    scores, _ = train_ring(runs, SIZES[options.size], options.steps, plugins.needed_by(runs[0]))
    seconds = (time.process_time() - began) / len(batch)
    for index, trial in enumerate(batch):
        own = {name: values[index] for name, values in scores.items()}
        with atomic_path(trial.scores_path) as partial:
            partial.write_text(json.dumps(own | {"cpu_seconds": seconds}) + "\n")


def _write_report(arms: Sequence[list[_Trial]], options: RingOptions, outdir: Path) -> None:
    listed, rows = [], []
    for trials in arms:
        arm = trials[0].arm
        scores = [json.loads(trial.scores_path.read_bytes()) for trial in trials]
        for trial, own in zip(trials, scores, strict=True):
            listed.append({"arm": arm.entry.name, "settings": arm.own, "seed": trial.settings.seed, "scores": own})
        modes = " ".join(f"{own['modes']:.1f}" for own in scores)
        good = statistics.fmean(own["good_fraction"] for own in scores)
        rows.append([arm.title, modes, f"{good:.0%}", str(sum(own["diverged"] for own in scores))])
    if has_index(outdir, listed) and (outdir / TABLE_FILE).exists():
        log.info(f"Every run is done. The report is {outdir / TABLE_FILE}")
        return
    table = format_table(["setting", "modes per seed", "good samples", "diverged"], rows)
    text = f"{options.steps:,} steps. Scores are means over the last 30% of the run.\n{table}"
    with atomic_path(outdir / TABLE_FILE) as partial:
        partial.write_text(f"{text}\n\n{LAB_FOOTER}\n", encoding="utf-8")
    write_index(outdir, listed)
    log.info(f"\n{text}\n\nWrote {outdir / TABLE_FILE}, and each run's scores to {INDEX_FILE} beside it.")
