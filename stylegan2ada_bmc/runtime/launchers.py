"""Starts the processes that share a piece of work, or joins those that torchrun has started."""

import contextlib
import functools
import importlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

from ..errors import InputError
from .children import spawn
from .devices import choose_device
from .processes import LostContact, Processes

T = TypeVar("T")

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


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
    """Call `work(processes, *arguments)` once per process, and return the main one's result."""
    if count == 1:
        return work(Processes(device), *arguments)
    with tempfile.TemporaryDirectory() as folder:
        meeting_point = Path(folder, "rendezvous").as_uri()
        return spawn(functools.partial(_member, work, arguments, device, count, meeting_point), count)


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
    return spawn(functools.partial(_alone, work), 1)


def _alone(work: Callable[[], T], _rank: int) -> T:
    return work()


def _member(
    work: Callable[..., T], arguments: Sequence[Any], device: torch.device, count: int, meeting_point: str, rank: int
) -> T:
    torch.set_num_threads(max(1, torch.get_num_threads() // count))
    os.environ.setdefault("GLOO_SOCKET_IFNAME", LOOPBACK)  # on one machine, its hostname need not resolve
    with _group(_own(device, rank), rank, count, meeting_point) as processes:
        return work(processes, *arguments)
