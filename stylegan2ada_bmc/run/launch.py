"""Starts or continues a run: prints its plan, finds its directory, and trains in one process or several."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import ops
from ..config.settings import Settings
from ..data.fingerprint import changes
from ..engine.plugins import Plugins
from ..errors import InputError
from ..runtime.console import copying_log_to, quieten
from ..runtime.launchers import ByValue, join_torchrun, run_in_processes, torchrun_count
from ..runtime.processes import Failure, Processes
from ..runtime.signals import deferring_stops, stop_signal
from . import continuation, description, rescue, state
from .attempt import Attempt
from .callbacks import Callback
from .directory import create_run_directory, next_run_directory
from .machine import as_in_a_new_process, set_up_for_now
from .origin import plan_run
from .plan import Plan
from .result import Run

log = logging.getLogger(__name__)


def train(
    settings: Settings, plugins: Plugins = Plugins(), callbacks: Sequence[Callback] = (), dry_run: bool = False
) -> Run:
    """Train until the run ends or is stopped. A dry run creates nothing."""
    with as_in_a_new_process():
        if (count := torchrun_count()) is not None:
            return _train_under_torchrun(settings, plugins, callbacks, dry_run, count)
        run_dir, train_there = prepare(plan_run(settings, plugins, dry_run), callbacks, dry_run)
        return Run(run_dir) if dry_run else train_there()


def prepare(plan: Plan, callbacks: Sequence[Callback] = (), dry_run: bool = False) -> tuple[Path, Callable[[], Run]]:
    """Give the run its directory. Return that, and the call that trains in it."""
    travelling = _for_other_processes(plan, callbacks)
    run_dir = _place(plan, dry_run)
    if travelling is None:
        return run_dir, lambda: _work(Processes(plan.device), plan, run_dir, callbacks)
    return run_dir, lambda: run_in_processes(_unpack_and_work, (*travelling, run_dir), plan.device, plan.settings.gpus)


def _for_other_processes(plan: Plan, callbacks: Sequence[Callback]) -> tuple[Plan, Any] | None:
    """Return the plan without the caller's code, and that code. Only the latter needs a more able pickler."""
    if plan.settings.gpus == 1:
        return None
    code = plan.plugins, plan.configs, callbacks
    if not (plan.plugins or callbacks):
        return plan, code
    return replace(plan, plugins=Plugins(), configs=plan.configs._replace(G=None, D=None)), ByValue(code)


def _unpack_and_work(processes: Processes, plan: Plan, code: Any, run_dir: Path) -> Run:
    plugins, configs, callbacks = code
    return _work(processes, replace(plan, plugins=plugins, configs=configs), run_dir, callbacks)


def _train_under_torchrun(
    settings: Settings, plugins: Plugins, callbacks: Sequence[Callback], dry_run: bool, count: int
) -> Run:
    if settings.given.get("gpus", count) != count:
        raise InputError(f"--gpus={settings.gpus} conflicts with the {count} processes that torchrun started.")
    with join_torchrun(settings.device) as processes:
        if not processes.is_main:
            quieten()
        try:
            plan = processes.locally(
                lambda: plan_run(settings.override(gpus=count), plugins, dry_run, processes.device)
            )
            if len(set(processes.gather(plan.metrics))) > 1:  # some node could not get the default's weights
                plan = replace(plan, requests=(), metrics=())
            for other in processes.gather(plan.fingerprint):
                if other and plan.fingerprint and (found := changes(other, plan.fingerprint)):
                    raise InputError(f"The nodes have different data at {plan.settings.data}: {'; '.join(found)}.")
            run_dir = processes.on_main(lambda: _place(plan, dry_run).absolute())
        except Failure as failure:
            raise InputError(f"{failure}.") from failure
        if dry_run:
            return Run(run_dir)
        if processes.any_of(not run_dir.is_dir())[0]:
            raise InputError(f"Not every node can see {run_dir}: --outdir must be on a shared file system.")
        return _work(processes, plan, run_dir, callbacks)


def _place(plan: Plan, dry_run: bool) -> Path:
    """Choose the run's directory, make it if it is new, and say what will happen there."""
    outdir = Path(plan.settings.outdir)
    if plan.continues:
        run_dir = plan.continues
    elif dry_run:
        run_dir = next_run_directory(outdir, plan.name)
    else:
        run_dir = create_run_directory(outdir, plan.name, lambda path: description.options_text(plan, path))
    lines = [f"{'Continuing:' if plan.continues else 'Run directory:':<15}{run_dir}", *description.summary(plan)]
    if plan.dataset and not plan.continues and (note := plan.dataset.unused_labels_note()):
        lines.append(note)
    lines.append("")
    if dry_run:
        if plan.continues:
            state.newest_whole_state(run_dir)
        lines += [f"Would download {download.url} to {download.path}" for download in plan.downloads]
        log.info("\n".join([description.options_text(plan, run_dir), *lines, "Dry run: nothing was trained."]))
        return run_dir
    with continuation.holding(run_dir), copying_log_to(run_dir / "log.txt"):
        log.info("\n".join(lines))
    return run_dir


def _work(processes: Processes, plan: Plan, run_dir: Path, callbacks: Sequence[Callback]) -> Run:
    with contextlib.ExitStack() as stack:
        stack.enter_context(set_up_for_now(processes.device, plan.settings))
        if plan.backend == "reference":  # the plan has said why, and no process need fail at the kernels again
            ops.set_backend("reference")
        if processes.is_main:
            stack.enter_context(continuation.holding(run_dir))
            stack.enter_context(copying_log_to(run_dir / "log.txt"))
        plan = rescue.go_back(plan, run_dir, processes)  # if it was killed while it did
        attempt = Attempt(processes, plan, run_dir, callbacks)
        stack.enter_context(deferring_stops())
        while setback := attempt.run():
            del attempt  # its successor needs the memory
            plan = rescue.begin(plan, run_dir, setback, processes)
            attempt = Attempt(processes, plan, run_dir, callbacks)
        number = next(filter(None, processes.gather(stop_signal())), None)
        if attempt.has_finished and number is None:
            log.info(f"Finished. Samples and snapshots are in {run_dir}")
        else:
            log.info(attempt.loop.farewell())
    return Run(run_dir, number)
