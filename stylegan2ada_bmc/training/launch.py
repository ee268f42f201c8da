"""Starts a run: prints its plan, makes its directory, and trains in one process or several."""

import json
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import torch.distributed as distributed

from .. import ops
from ..console import Console
from ..devices import keep_freed_memory
from ..errors import InputError
from . import description
from .loop import Loop
from .plan import Plan, make_plan
from .processes import Processes
from .run_directory import create_run_directory, next_run_directory

log = logging.getLogger(__name__)


def train(flags: Mapping[str, Any], console: Console, dry_run: bool = False) -> Path:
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
    console.copy_to(run_dir / "log.txt")
    (run_dir / "training_options.json").write_text(options + "\n")
    if plan.settings.gpus == 1:
        _work(plan, run_dir, Processes(plan.device))
    else:
        _spawn(plan, run_dir)
    log.info(f"Finished. Samples and snapshots are in {run_dir}")
    return run_dir


def _work(plan: Plan, run_dir: Path, processes: Processes) -> None:
    ops.set_backend(plan.settings.ops)
    if processes.device.type == "cuda":
        torch.cuda.set_device(processes.device)
        torch.backends.cudnn.benchmark = not plan.settings.nobench
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = plan.settings.allow_tf32
    else:
        keep_freed_memory()
    Loop(plan, run_dir, processes).run()


def _spawn(plan: Plan, run_dir: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            torch.multiprocessing.spawn(_join, (plan, run_dir, Path(folder, "rendezvous")), plan.settings.gpus)
        except torch.multiprocessing.ProcessExitedException as error:
            raise InputError(f"Training stopped because {error}.") from error


def _join(rank: int, plan: Plan, run_dir: Path, rendezvous: Path) -> None:
    count, device = plan.settings.gpus, plan.device
    if device.type == "cuda":
        device = torch.device("cuda", device.index + rank)
        torch.cuda.set_device(device)
    torch.set_num_threads(max(1, torch.get_num_threads() // count))
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, rendezvous.as_uri(), rank=rank, world_size=count)
    with Console(quiet=rank > 0) as console:
        console.copy_to(run_dir / "log.txt")
        _work(plan, run_dir, Processes(device, rank, count))
    distributed.destroy_process_group()
