"""Decides where a run comes from: from nothing, from a snapshot, from a fork, or from its own directory."""

import functools
from pathlib import Path
from typing import NamedTuple

import torch

from ..config.resolve import resolve
from ..config.settings import Settings
from ..config.stored_run import StoredRun, read_run
from ..data import catalogue, fingerprint
from ..engine.plugins import Plugins
from ..errors import InputError
from ..models.backbone import absolute_backbone
from ..snapshots.locate import is_local
from ..storage.records import DIVERGED_FILE
from . import continuation, state
from .directory import check_outdir
from .divergence import Diverged
from .fine_tuning import with_start_network
from .forks import Parent, find_parent
from .machine import check_machine
from .memory import with_joined_passes
from .opened_data import Data, absolute_data, open_data
from .plan import Plan, make_plan


class _Origin(NamedTuple):
    settings: Settings
    data: Data
    saved: StoredRun | None = None
    parent: Parent | None = None


def plan_run(
    asked: Settings, plugins: Plugins = Plugins(), dry_run: bool = False, device: torch.device | None = None
) -> Plan:
    """Return the plan of the run that these settings start or continue. `device` is this process's under torchrun."""
    asked, to_continue, parent = _interpret(asked)
    saved = start = None
    if isinstance(to_continue, Path):
        saved = continuation.continued(read_run(to_continue), asked.given)
    elif asked.resumes and not parent:
        asked, start = with_start_network(asked, to_continue == "auto", dry_run)
    provisional = saved.settings if saved else resolve(asked, None, parent.run.settings if parent else None)
    # These come before the data, which may take long to fetch and scan.
    plugins = plugins.needed_by(provisional)
    check_outdir(Path(provisional.outdir))
    machine = check_machine(provisional, device)
    if saved:
        _check_data_is_in_place(saved, asked)
        origin = _continuing(saved, open_data(saved.settings, dry_run), None)
    else:
        data = open_data(provisional, dry_run)
        settings = resolve(asked, data.info.resolution, parent.run.settings if parent else None)
        origin = _Origin(settings, data, parent=parent)
        if to_continue == "auto":
            origin = _continue_if_begun(origin, dry_run)
    plan = make_plan(origin.settings, origin.data, machine, plugins, dry_run, origin.saved, origin.parent, start)
    if dry_run or (device is None and plan.settings.gpus > 1):  # this process will not train
        plan.drop_what_is_loaded()
    return with_joined_passes(plan, _most_joined_passes(origin, asked))


def _most_joined_passes(origin: _Origin, asked: Settings) -> int | None:
    """Return None if only memory limits them."""
    if origin.saved:
        return origin.settings.joined_passes
    if "batch_gpu" in asked.given:
        return 1
    if origin.parent or "joined_passes" in asked.given:
        return origin.settings.joined_passes
    return None


def _interpret(asked: Settings) -> tuple[Settings, Path | str | None, Parent | None]:
    """Return the settings as a run stores them, the directory to continue or `auto`, and the parent."""
    given = asked.given
    resume, start_from, fork = (given.pop(name, None) for name in ("resume", "start_from", "fork"))
    to_continue: Path | str | None = None
    if resume == "auto":
        to_continue = "auto"
    elif resume and Path(resume).is_dir() and is_local(resume):
        to_continue = Path(resume)
    if start_from and resume and not to_continue:
        raise InputError("--start-from goes with --resume=auto, and is otherwise the same as --resume.")
    if fork and (start_from or resume not in (None, "auto")):
        raise InputError("--fork says where a run starts, so it goes with no --start-from, and no --resume but auto.")
    if start_from or (resume is not None and not to_continue):
        given["resume"] = start_from or resume
    if given.get("data"):
        given["data"] = absolute_data(given["data"])
    if given.get("backbone"):
        given["backbone"] = absolute_backbone(given["backbone"])
    parent = find_parent(fork) if fork else None
    if parent:
        given = {"outdir": str(parent.run.path.resolve().parent), **given, "fork": parent.as_setting}
    return Settings(**given), to_continue, parent


def _continue_if_begun(new: _Origin, dry_run: bool) -> _Origin:
    wanted, parent = new.settings, new.parent

    @functools.cache
    def opened(folder_numbers_are_labels: bool) -> Data:
        """Return the data with its classes numbered as a stored run has them, which a new one may not."""
        if folder_numbers_are_labels == wanted.folder_numbers_are_labels:
            return new.data
        return open_data(wanted.derive(folder_numbers_are_labels=folder_numbers_are_labels), dry_run)

    def has_same_data(run: StoredRun) -> bool:
        now = opened(run.settings.folder_numbers_are_labels).fingerprint
        return bool(run.fingerprint and now and not fingerprint.changes(run.fingerprint, now))

    run = continuation.newest_run_like(wanted, parent, has_same_data)
    if run is None:
        return new
    if (run.path / DIVERGED_FILE).exists():
        raise Diverged(f"{run.path} has these settings. {(run.path / DIVERGED_FILE).read_text().strip()}", run.path)
    changes = continuation.on_this_machine(run, wanted, wanted.given)
    if not run.value_of("metrics"):
        changes["metrics"] = wanted.metrics
    if state.saved_images(run.path):
        parent = None
    elif parent:  # the fork was killed before it had saved anything, and begins again
        run = run._replace(settings=wanted)
    return _continuing(continuation.continued(run, changes), opened(run.settings.folder_numbers_are_labels), parent)


def _check_data_is_in_place(run: StoredRun, asked: Settings) -> None:
    location = str(run.settings.data)
    if "data" not in asked.given and not (catalogue.named(location) or Path(location).exists()):
        raise InputError(f"The data of {run.path} is no longer at {location}: give --data with its new place.")


def _continuing(run: StoredRun, data: Data, parent: Parent | None) -> _Origin:
    continuation.check_history_is_safe(run)
    if run.settings.fork and not (parent or state.saved_images(run.path)):
        raise InputError(f"{run.path} is a fork that has no state of its own yet: give its --fork command again.")
    continuation.check_data(run, data.fingerprint)
    return _Origin(run.settings, data, run, parent)
