"""Starts the processes that share a piece of work, or joins those that torchrun has started."""

import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

from .console import Console
from .devices import choose_device
from .errors import InputError
from .processes import LostContact, Processes
from .signals import deferring_stops

T = TypeVar("T")


@contextlib.contextmanager
def _group(device: torch.device, rank: int, count: int, meeting_point: str) -> Iterator[Processes]:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Gloo also carries a GPU job's small messages: they never wait for the GPU, and it notices a dead peer at once.
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, meeting_point, rank=rank, world_size=count)
    yield Processes(device, rank, count)
    distributed.destroy_process_group()


def torchrun_count() -> int | None:
    """How many processes torchrun has started, if it started this one."""
    return int(os.environ["WORLD_SIZE"]) if {"RANK", "LOCAL_RANK", "WORLD_SIZE"} <= os.environ.keys() else None


def join_torchrun(device_name: str) -> contextlib.AbstractContextManager[Processes]:
    local_rank = int(os.environ["LOCAL_RANK"])
    device = choose_device(device_name, local_rank + 1)
    return _group(_own(device, local_rank), int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), "env://")


def _own(first: torch.device, local_rank: int) -> torch.device:
    return torch.device("cuda", first.index + local_rank) if first.type == "cuda" else first


def run_in_processes(work: Callable[..., T], arguments: Sequence[Any], device: torch.device, count: int) -> T:
    """Call `work(processes, *arguments)` once per process, and return the main one's small result."""
    if count == 1:
        return work(Processes(device), *arguments)
    reports = torch.multiprocessing.get_context("spawn").SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        shared = work, arguments, device, count, Path(folder, "rendezvous").as_uri(), reports
        children: Any = torch.multiprocessing.spawn(_child, shared, count, join=False)

        def pass_on() -> None:
            for child in children.processes:
                if child.is_alive():
                    os.kill(child.pid, signal.SIGTERM)

        with deferring_stops(pass_on):
            try:
                while not children.join():
                    pass
            except torch.multiprocessing.ProcessExitedException as ended:
                if not reports.empty():
                    raise reports.get() from ended
                # The survivors are ended by SIGTERM, or give up with a status. Any other signal came first.
                codes = [child.exitcode for child in children.processes]
                killed = (rank for rank, code in enumerate(codes) if code < 0 and code != -signal.SIGTERM)
                rank = next(killed, ended.error_index)
                code = codes[rank]
                how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"ended with status {code}"
                raise InputError(f"The job stopped because process {rank} {how}.") from ended
    return reports.get()


def _child(
    rank: int,
    work: Callable[..., Any],
    arguments: Sequence[Any],
    device: torch.device,
    count: int,
    meeting_point: str,
    reports: Any,
) -> None:
    torch.set_num_threads(max(1, torch.get_num_threads() // count))
    try:
        with Console(quiet=rank > 0), _group(_own(device, rank), rank, count, meeting_point) as processes:
            result = work(processes, *arguments)
    except (InputError, OSError) as error:
        if not isinstance(error, LostContact):  # the process that was lost has the better story
            reports.put(error)
        sys.exit(1)
    if rank == 0:
        reports.put(result)
