"""One worker of a sweep: it trains the runs that no other worker has, and if it is the last, writes the report."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch

from ..config.controllers import GAINS
from ..config.settings import Settings
from ..config.stored_run import StoredRun
from ..config.sweep_file import Sweep
from ..engine.plugins import Plugins
from ..errors import InputError
from ..metrics.request import default_samples
from ..run import continuation, description, launch, state
from ..run.directory import check_outdir
from ..run.divergence import Diverged
from ..run.machine import as_in_a_new_process
from ..run.origin import plan_run
from ..run.plan import Plan
from ..runtime.devices import choose_device
from ..runtime.launchers import torchrun_count
from ..storage.own_files import check_replaceable
from ..storage.shared_work import SharedWork, job_name
from ..storage.sweep_index import INDEX_FILE, remove_index
from .arm_record import Defaults
from .likeness import likeness_notes
from .recipes import RECIPES, with_recipe
from .report import check_report_place
from .sweep_folder import SweepFolder
from .sweep_report import write_sweep_report
from .trials import Trial, Trials

log = logging.getLogger(__name__)


def run_sweep(
    asked: Sweep,
    plugins: Plugins = Plugins(),
    recipe_name: str | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
) -> int | None:
    """Work until no run is left to take. Return the signal that stopped the worker, if one did."""
    if torchrun_count():
        raise InputError("A sweep starts its own processes: use --gpus instead of torchrun.")
    sweep = with_recipe(asked, recipe_name) if recipe_name else asked
    outdir = Path(sweep.common.get("outdir") or f"sweeps/{recipe_name or sweep.common.get('cfg', 'auto')}")
    check_outdir(outdir)
    check_report_place(outdir, overwrite)
    check_replaceable(outdir, [INDEX_FILE], overwrite)
    worker = _Worker(replace(sweep, common=sweep.common | {"outdir": str(outdir)}), plugins, outdir, dry_run)
    recipe = RECIPES[recipe_name] if recipe_name else None
    with ExitStack() as stack:
        if not dry_run:
            work = stack.enter_context(SharedWork(outdir))
            worker.founding.enter_context(work.alone("founding the sweep"))
            stack.enter_context(worker.founding)
        trials = worker.join()
        notes = []
        if recipe:
            given = {name: value for name, value in trials[-1].given.items() if name in {*asked.common, "resume"}}
            notes = likeness_notes(recipe, given, worker.plan(trials[-1], dry_run=True))
        for note in notes:
            log.info(note)
        if dry_run:
            worker.describe(trials)
            return None
        if number := worker.train(trials, work):
            log.info("The sweep has stopped. The same command carries it on.")
            return number
        if work.is_last:
            write_sweep_report(trials, worker.folder.directories, outdir, recipe, notes, overwrite)
        else:
            log.info(work.farewell())
    return None


class _Worker:
    def __init__(self, sweep: Sweep, plugins: Plugins, outdir: Path, dry_run: bool) -> None:
        self.sweep = sweep
        self.plugins = plugins
        self.own_defaults = _own_defaults(sweep)
        self.trials = Trials(sweep, dry_run)
        self.trials.refuse_a_lone_arm(self.own_defaults)
        self.trials.checked(self.own_defaults, plugins)  # before anything is written
        self.folder = SweepFolder(outdir, self.trials)
        # Holds the other workers back until the folder has a run from which they can learn the sweep's defaults.
        self.founding = ExitStack()

    def join(self) -> list[Trial]:
        """Return the trials, under the defaults of the worker that began the sweep."""
        defaults = self.folder.defaults_in_use(self.own_defaults)
        if defaults:
            self.founding.close()
        else:
            defaults = self.own_defaults
        trials = self.trials.checked(defaults, self.plugins)
        self.trials.say_which_are_the_same(defaults)
        seeds = len(self.sweep.seeds)
        log.info(f"{len(trials) // seeds} settings x {seeds} seeds, in {self.folder.path}")
        if defaults != self.own_defaults:
            log.info(
                f"The sweep was begun on {defaults.device} with --gpus={defaults.gpus}, "
                "and keeps the metric, the sample count and the sizes that are the defaults there."
            )
        return trials

    def train(self, trials: Sequence[Trial], work: SharedWork) -> int | None:
        """Train each trial that falls to this worker. Return the signal that stopped one, if any did."""
        by_name = {trial.name: trial for trial in trials}
        for name in work.take(by_name, lambda name: self.folder.progress_of(by_name[name])):
            trial = by_name[name]
            log.info(f"\nRun {trials.index(trial) + 1} of {len(trials)}: {trial.title}")
            with as_in_a_new_process():
                plan = self.plan(trial, self.folder.run_of(trial), self.folder.fork_point(trial, trials))
                with work.alone():  # or two directories of different names could get one number
                    remove_index(self.folder.path)
                    run_dir, train_there = launch.prepare(plan)
                    self.folder.assign(trial, run_dir)
                self.founding.close()
                try:
                    if number := train_there().signal:
                        return number
                except Diverged as error:
                    log.info(str(error))  # a warning would be copied to the next run's log
        return None

    def plan(
        self, trial: Trial, begun: StoredRun | None = None, fork_at: int | None = None, dry_run: bool = False
    ) -> Plan:
        if begun and state.saved_images(begun.path):
            plan = plan_run(_continuing(trial, begun), self.plugins, dry_run)
        else:
            plan = plan_run(trial.request(fork_at), self.plugins, dry_run)
            if begun:  # it was killed before it had saved anything, and begins again
                continuation.check_history_is_safe(begun)
                plan = replace(plan, continues=begun.path)
        if plan.settings.metric_samples:
            return plan
        device = torch.device(trial.record.defaults.device)
        requests = [replace(request, samples=default_samples(request.name, device)) for request in plan.requests]
        return replace(plan, requests=tuple(requests))

    def describe(self, trials: Sequence[Trial]) -> None:
        firsts = [trial for trial in trials if trial.settings.seed == self.sweep.seeds[0]]
        # Planning is slow, so of arms that differ only in their gains, the last stands for all.
        plans: dict[str, Plan] = {}
        for trial in reversed(firsts):
            key = job_name({name: value for name, value in trial.given.items() if name not in GAINS})
            if key not in plans:
                plans[key] = self.plan(trial, dry_run=True)
        downloads = {download.url: download.path for plan in plans.values() for download in plan.downloads}
        lines = [f"  {trial.arm.title}" for trial in firsts]
        lines += ["", "The last of them:", *description.summary(next(iter(plans.values())))]
        lines += [f"Would download {url} to {path}" for url, path in downloads.items()]
        log.info("\n".join([*lines, "Dry run: nothing was trained."]))


def _own_defaults(sweep: Sweep) -> Defaults:
    device = choose_device(sweep.common.get("device", "auto"))
    return Defaults(device="cuda" if device.type == "cuda" else "cpu", gpus=sweep.common.get("gpus", 1))


def _continuing(trial: Trial, run: StoredRun) -> Settings:
    """Return the request to carry that run on, on this machine and to the trial's length."""
    changes = continuation.on_this_machine(run, trial.settings, trial.given)
    return Settings(**changes, metrics=trial.settings.metrics, resume=run.path.absolute())
