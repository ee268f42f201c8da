"""Takes a failing run back to its last good state. The step is recorded first, so a kill at any point loses nothing."""

import gc
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import torch

from ..config.rescues import MAX_RESCUES, Rescue, Setback, as_flags, remedy
from ..config.stored_run import read_run
from ..engine.control import with_buffer_size
from ..errors import InputError
from ..runtime.processes import Failure, Processes
from ..snapshots.best import BEST, run_snapshots
from ..storage.files import atomic_path
from ..storage.records import FAILURES_FILE, OPTIONS_FILE
from . import description, state
from .directory import grid_path, snapshot_path
from .failure_log import record, recorded
from .plan import Plan
from .rewind import rewind
from .symptoms import decline, frechet_curve

log = logging.getLogger(__name__)

_LOGS = (OPTIONS_FILE, FAILURES_FILE, "log.txt", "stats.jsonl", "metric-*.jsonl")


def is_allowed(plan: Plan) -> bool:
    return plan.settings.rescue and len(plan.rescues) < MAX_RESCUES


def failed_branch(run_dir: Path, number: int) -> Path:
    return run_dir / f"failed-{number}"


def begin(plan: Plan, run_dir: Path, setback: Setback, processes: Processes) -> Plan:
    """Return the plan with one more rescue, and leave the directory as it was at the good state."""
    assert setback.good_state is not None
    gc.collect()  # the failed engine, before its successor needs the memory
    if processes.device.type == "cuda":
        torch.cuda.empty_cache()
    changes = remedy(plan.present_settings, plan.info.size, setback.kind).changes
    if "nf_lambda" in changes:
        sized = with_buffer_size(plan.present_settings.derive(**changes), plan.info, processes.device)
        changes["nf_buffer"] = min(processes.gather(sized.nf_buffer or 1))
    log.warning(
        f"{setback.sentence} Rescue {len(plan.rescues) + 1} of at most {MAX_RESCUES} "
        f"goes back to {setback.good_state / 1000:g} kimg, and on with {' '.join(as_flags(changes))}."
    )
    rescue = Rescue(**setback.model_dump(), changes=changes)
    return go_back(replace(plan, rescues=(*plan.rescues, rescue)), run_dir, processes)


def go_back(plan: Plan, run_dir: Path, processes: Processes) -> Plan:
    """Carry out the plan's latest rescue, unless that has been done."""
    if not plan.rescues or plan.rescues[-1].has_gone_back:
        return plan
    *earlier, rescue = plan.rescues
    done = replace(plan, rescues=(*earlier, rescue.model_copy(update={"has_gone_back": True})))

    def work() -> None:
        description.write_options(plan, run_dir)
        _set_aside(replace(plan, rescues=tuple(earlier)), rescue, run_dir, failed_branch(run_dir, len(plan.rescues)))
        description.write_options(done, run_dir)

    try:
        processes.on_main(work)
    except Failure as failure:
        raise InputError(f"The rescue of {run_dir} could not be made ({failure}).") from failure
    return done


def _set_aside(failed: Plan, rescue: Rescue, run_dir: Path, branch: Path) -> None:
    """Make `branch` a run directory with all that followed the good state. This can be repeated after a kill."""
    assert rescue.good_state is not None
    if not branch.exists():
        record(run_dir, Setback(**rescue.model_dump()))
        with atomic_path(branch) as partial:
            partial.mkdir()
            for path in (path for pattern in _LOGS for path in run_dir.glob(pattern)):
                shutil.copyfile(path, partial / path.name)
            (partial / OPTIONS_FILE).write_text(description.options_text(failed, branch))
    position = state.load_state(run_dir, rescue.good_state)[0]["position"]
    last_good = snapshot_path(run_dir, position["snapshot_tag"])
    snapshots = [path for path in run_snapshots(run_dir) if path > last_good]
    grids = [path for path in run_dir.glob("fakes[0-9]*.png") if path > grid_path(last_good)]
    for path in (*snapshots, *grids, *state.files_after(run_dir, rescue.good_state)):
        path.rename(branch / path.name)
    if not (run_dir / BEST).exists():  # its snapshot has moved
        (run_dir / BEST).unlink(missing_ok=True)
    rewind(run_dir, position["tick"], rescue.good_state)


def is_under_way(run_dir: Path) -> bool:
    """Return whether the run has --rescue, and was killed between a failure and its going back."""
    run = read_run(run_dir)
    if not run.settings.rescue:
        return False
    rescues, setbacks = run.rescues, recorded(run_dir)
    if any(not rescue.has_gone_back for rescue in rescues):
        return True
    if len(rescues) < MAX_RESCUES and any(setback.good_state is not None for setback in setbacks):
        return True
    curve = frechet_curve(run_dir)
    return decline(curve) is not None and max(curve) not in [setback.noticed_at for setback in setbacks]
