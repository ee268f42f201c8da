"""Carrying on in an existing run directory: finding it, checking that it would go on as itself, and holding it."""

import errno
import fcntl
import logging
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..config.controllers import BMC_LIMITS
from ..config.fields import flag_of
from ..config.presets import ARCHITECTURE
from ..config.resolve import check_length, check_passes, with_options, with_passes
from ..config.settings import ABOUT, MACHINE_FIELDS, Settings
from ..config.stored_run import StoredRun, runs_in
from ..data.fingerprint import changes
from ..errors import InputError
from ..snapshots.best import run_snapshots
from ..storage.records import read_records
from . import state
from .directory import snapshot_path, snapshot_tag
from .forks import Parent

log = logging.getLogger(__name__)

# The machine or the data chooses these, so they count only when they are given.
CHOSEN_FOR_THE_RUN = ("nf_buffer", "window")
# These are not compared as they are written.
_JUDGED_APART = frozenset({"fork", "folder_numbers_are_labels", "start_layout"})


def _agrees(run: StoredRun, name: str, value: Any) -> bool:
    if name == "kimg":
        return value >= run.settings.kimg
    if name == "metrics" and not run.value_of(name):
        return True  # a run without scores may begin to take them
    return name in MACHINE_FIELDS or name == "data" or value == run.value_of(name)


def how_to_fork(run_dir: Path) -> str:
    return f"To go on from its state in a new run, give {shlex.quote(f'--fork={run_dir}')} in place of --resume."


def on_this_machine(run: StoredRun, wanted: Settings, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes with which the run goes on where `wanted` would have begun. `given` led to those settings."""
    changes = {name: getattr(wanted, name) for name in (*MACHINE_FIELDS, "kimg", "data")}
    changes["skip_unreadable"] = given.get("skip_unreadable", run.settings.skip_unreadable)
    changes["joined_passes"] = 1 if "batch_gpu" in given else run.settings.joined_passes
    return changes


def continued(run: StoredRun, given: Mapping[str, Any]) -> StoredRun:
    """Return the run on this machine, and perhaps for longer or with its data elsewhere. Refuse any other change."""
    given = dict(given)
    if given.get("own_controllers"):  # their options need not be given again
        given["own_controllers"] = with_options(run.settings.own_controllers, given["own_controllers"])
    if "batch_gpu" in given:
        given.setdefault("joined_passes", 1)
    for name, value in given.items():
        if not _agrees(run, name, value):
            asked = f"The {name.replace('_', ' ')} {value}" if ABOUT[name].names_code else f"{flag_of(name)}={value}"
            raise InputError(
                f"{asked} conflicts with {run.path}, which has {run.value_of(name)}. {how_to_fork(run.path)}"
            )
    settings = run.settings.derive(**given | {"outdir": str(run.path)})
    check_length(settings)
    check_passes(settings, given.get("batch_gpu"))
    return run._replace(settings=with_passes(settings, settings.batch_gpu))


def check_data(run: StoredRun, fingerprint: dict[str, Any] | None) -> None:
    if run.fingerprint and fingerprint and (found := changes(run.fingerprint, fingerprint)):
        raise InputError(
            f"--data={run.settings.data} has changed since {run.path} began: {'; '.join(found)}. "
            f"{how_to_fork(run.path)}"
        )


def check_history_is_safe(run: StoredRun) -> None:
    """Refuse a run that has no state, if beginning again would erase its logs and scores."""
    if state.saved_images(run.path):
        return
    ticks = [record["Progress/tick"]["mean"] for record in read_records(run.path / "stats.jsonl")]
    first_snapshot = snapshot_path(run.path, snapshot_tag(run.settings.batch, None))
    if any(ticks) or any(path != first_snapshot for path in run_snapshots(run.path)):
        raise InputError(
            f"{run.path} has no training state left, and starting it again would erase its history."
            f"{state.offer_of_snapshot(run.path)}"
        )


def newest_run_like(
    settings: Settings, parent: Parent | None, has_same_data: Callable[[StoredRun], bool]
) -> StoredRun | None:
    """Return the newest run in the output folder that these settings would continue or extend.

    One on the same data comes first, and then one on the same path, whose data may have changed.
    """
    ignored = _JUDGED_APART | ({*CHOSEN_FOR_THE_RUN, "metrics"} - settings.given.keys())
    runs = []
    for run in runs_in(Path(settings.outdir)):
        compared = vars(settings).keys() - ignored
        if run.settings.resumes and not run.settings.start_layout:  # up to 0.3.0 it fitted its network, or never began
            compared -= set(ARCHITECTURE) - settings.given.keys()
        if run.has_former_default_form and "bmc_form" not in settings.given:
            compared.remove("bmc_form")
            if "bmc_limit" not in settings.given and run.settings.bmc_limit == BMC_LIMITS.get(run.settings.bmc_form):
                compared.remove("bmc_limit")
        agrees = all(_agrees(run, name, getattr(settings, name)) for name in compared)
        has_this_parent = parent.may_have_forked(run.settings) if parent else run.settings.fork is None
        if agrees and has_this_parent:
            runs.append(run)
    same_data = [run for run in runs if has_same_data(run)]
    same_path = [run for run in runs if run.settings.data == settings.data]
    if found := same_data or same_path:
        return found[0]
    for run in runs:
        if run.fingerprint is None and Path(str(run.settings.data)).name == Path(str(settings.data)).name:
            raise InputError(
                f"{run.path} has these settings, but its data was at {run.settings.data}, and it has no fingerprint "
                f"to tell whether this is the same. If so, give {shlex.quote(f'--resume={run.path}')} once. "
                "If not, leave out --resume once."
            )
    return None


@contextmanager
def holding(run_dir: Path) -> Iterator[None]:
    """Hold a lock that ends with this process, however it ends, and that forked helpers do not inherit."""
    with (run_dir / ".lock").open("a") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise InputError(f"Another job is writing {run_dir}.") from error
            log.warning(f"This file system has no locks, so nothing keeps a second job out of {run_dir}.")
        yield
