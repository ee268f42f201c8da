"""Starts a run: prints its plan, makes its directory, and trains in one process or several."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .. import ops
from ..console import copy_log_to
from ..devices import keep_freed_memory
from ..processes import Processes, run_in_processes
from . import description
from .loop import Loop
from .plan import Plan, make_plan
from .run_directory import create_run_directory, next_run_directory

log = logging.getLogger(__name__)


def train(flags: Mapping[str, Any], dry_run: bool = False) -> Path:
    """`flags` are fields of Settings. Returns the run directory, which a dry run does not create."""
    plan = make_plan(flags, dry_run)
    outdir = Path(plan.settings.outdir).expanduser()
    run_dir = (next_run_directory if dry_run else create_run_directory)(outdir, plan.name)
    options = json.dumps(description.options(plan) | {"run_dir": str(run_dir)}, indent=2)
    log.info("\n".join([*[options, ""] * dry_run, f"{'Run directory:':<15}{run_dir}", *description.summary(plan), ""]))
    if dry_run:
        for download in plan.downloads:
            log.info(f"Would download {download.url} to {download.path}")
        log.info("Dry run: nothing was trained.")
        return run_dir
    copy_log_to(run_dir / "log.txt")
    (run_dir / "training_options.json").write_text(options + "\n")
    run_in_processes(_work, (plan, run_dir), plan.device, plan.settings.gpus)
    log.info(f"Finished. Samples and snapshots are in {run_dir}")
    return run_dir


def _work(processes: Processes, plan: Plan, run_dir: Path) -> None:
    if processes.count > 1:
        copy_log_to(run_dir / "log.txt")
    ops.set_backend(plan.settings.ops)
    if processes.device.type == "cuda":
        torch.cuda.set_device(processes.device)
        torch.backends.cudnn.benchmark = not plan.settings.nobench
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = plan.settings.allow_tf32
    else:
        keep_freed_memory()
    Loop(plan, run_dir, processes).run()
