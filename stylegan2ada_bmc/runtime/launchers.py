"""Starts the processes that share a piece of work, or joins those that torchrun has started."""

import contextlib
import functools
import importlib
import multiprocessing.connection
import os
import pickle
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

from ..errors import InputError
from .console import Console, is_quiet
from .devices import choose_device
from .processes import LostContact, Processes
from .signals import deferring_stops

T = TypeVar("T")

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_SECONDS_TO_END = 10  # for the others to write their last lines, once one process has failed


@contextlib.contextmanager
def _group(device: torch.device, rank: int, count: int, meeting_point: str) -> Iterator[Processes]:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Optimisers import this. Imported once the group exists, it keeps the group in default arguments, and gloo's
    # threads then outlive Python, which can abort a process that has finished.
    importlib.import_module("torch._dynamo")
    # Gloo also carries a GPU job's small messages: they never wait for the GPU, and it notices a dead peer at once.
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    try:
        distributed.init_process_group(backend, meeting_point, rank=rank, world_size=count)
    except RuntimeError as error:
        raise LostContact(
            "The processes could not connect. Gloo uses the address of each node's hostname: if the other nodes "
            "cannot reach that, set GLOO_SOCKET_IFNAME to an interface that they can, such as eth0. "
            f"torch says: {str(error).strip()}"
        ) from error
    yield Processes(device, rank, count)
    distributed.destroy_process_group()


def torchrun_count() -> int | None:
    """Return how many processes torchrun has started, if it started this one."""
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
    with tempfile.TemporaryDirectory() as folder:
        meeting_point = Path(folder, "rendezvous").as_uri()
        return _spawn(functools.partial(_member, work, arguments, device, count, meeting_point), count)


class ByValue:
    """Arrives in another process as the value, even if that has lambdas, or classes defined in a notebook."""

    def __init__(self, value: object) -> None:
        import cloudpickle

        try:
            self.pickled: bytes = cloudpickle.dumps(value)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"A callback or plug-in cannot be sent to the other processes: {error}.") from error

    def __reduce__(self) -> tuple[Callable[[bytes], object], tuple[bytes]]:
        return pickle.loads, (self.pickled,)


def run_apart(work: Callable[[], T]) -> T:
    """Call `work` in a process that then ends, and with it any CUDA context that it opened."""
    return _spawn(functools.partial(_alone, work), 1)


def _alone(work: Callable[[], T], _rank: int) -> T:
    return work()


def _member(
    work: Callable[..., T], arguments: Sequence[Any], device: torch.device, count: int, meeting_point: str, rank: int
) -> T:
    torch.set_num_threads(max(1, torch.get_num_threads() // count))
    os.environ.setdefault("GLOO_SOCKET_IFNAME", LOOPBACK)  # on one machine, its hostname need not resolve
    with _group(_own(device, rank), rank, count, meeting_point) as processes:
        return work(processes, *arguments)


class _Reports:
    """What the children tell their parent. Of each kind, the first is the one that matters."""

    def __init__(self) -> None:
        context = torch.multiprocessing.get_context("spawn")
        self.results = context.SimpleQueue()
        self.errors = context.SimpleQueue()
        self.lost_contacts = context.SimpleQueue()


def _spawn(work: Callable[[int], T], count: int) -> T:
    """Call `work(rank)` in each of `count` new processes. Return the first one's result, or raise what went wrong."""
    reports = _Reports()
    children: Any = torch.multiprocessing.spawn(_child, (work, reports, is_quiet()), count, join=False)

    def pass_on(number: int) -> None:
        for child in children.processes:
            if child.is_alive():
                os.kill(child.pid, number)

    with deferring_stops(pass_on):
        codes = _wait_for_end_or_failure(children.processes)
        with contextlib.suppress(torch.multiprocessing.ProcessExitedException):
            while not children.join(grace_period=_SECONDS_TO_END):
                pass
    if any(codes):
        raise _first_cause(reports, codes)
    if reports.results.empty():
        raise KeyboardInterrupt  # torch ends an interrupted child with status 0
    return reports.results.get()


def _wait_for_end_or_failure(children: Sequence[Any]) -> list[int | None]:
    """Return the exit codes at that moment, before any survivor is killed."""
    while True:
        codes = [child.exitcode for child in children]
        running = [child.sentinel for child, code in zip(children, codes, strict=True) if code is None]
        if any(codes) or not running:
            return codes
        multiprocessing.connection.wait(running)


def _first_cause(reports: _Reports, codes: Sequence[int | None]) -> Exception:
    """Return the error to report. Losing contact comes last, because the process that was lost has the better story."""
    if not reports.errors.empty():
        return reports.errors.get()
    failed = {rank: code for rank, code in enumerate(codes) if code}
    for rank, code in failed.items():
        if code < 0:
            return InputError(f"The job stopped because process {rank} was killed by {signal.Signals(-code).name}.")
    if not reports.lost_contacts.empty():
        return reports.lost_contacts.get()
    rank = min(failed)
    return InputError(f"The job stopped because process {rank} ended with status {failed[rank]}.")


def _child(rank: int, work: Callable[[int], object], reports: _Reports, quiet: bool) -> None:
    try:
        with Console(quiet or rank > 0):
            result = work(rank)
    except LostContact as error:
        reports.lost_contacts.put(error)
    except (InputError, OSError) as error:
        reports.errors.put(error)
    except Exception:
        reports.errors.put(RuntimeError(f"Process {rank} failed.\n{traceback.format_exc()}"))
    else:
        if rank == 0:
            reports.results.put(result)
        return
    sys.exit(1)
