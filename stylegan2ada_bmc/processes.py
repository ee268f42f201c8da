"""Several processes that share one piece of work: starting them, and the little that they say to each other."""

import functools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as distributed
from torch import Tensor

from .console import Console
from .errors import InputError

T = TypeVar("T")


class Failure(Exception):
    """Work failed in some process, and all of them know."""


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def average(self, tensor: Tensor) -> Tensor:
        """Replace the tensor by its mean over the processes, and return it."""
        if self.count > 1:
            distributed.all_reduce(tensor)
            tensor /= self.count
        return tensor

    def gather(self, value: T) -> list[T]:
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def copy_from_main(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.count > 1 else ():
            distributed.broadcast(tensor, 0)

    def together(self, work: Callable[[], T]) -> list[T]:
        """Each process's result. If the work fails in one, all raise Failure, so that none is left waiting."""
        outcome: tuple[str | None, Any]
        try:
            outcome = None, work()
        except Exception as error:
            outcome = str(error).partition("\n")[0].rstrip(".") or type(error).__name__, None
        outcomes: list[Any] = self.gather(outcome)
        if reason := next((reason for reason, _ in outcomes if reason), None):
            raise Failure(reason)
        return [result for _, result in outcomes]

    def locally(self, work: Callable[[], T]) -> T:
        """As `together`, but the result stays here."""
        kept: list[T] = []
        self.together(lambda: kept.append(work()))
        return kept[0]

    def spread(self, function: Callable[[int], T], items: range) -> Iterator[T]:
        """`map`, with the items dealt out in turn. Every process gets every result."""

        def mine(turn: range) -> list[T]:
            return [function(item) for item in turn[self.rank : self.rank + 1]]

        for start in range(0, len(items), self.count):
            for results in self.together(functools.partial(mine, items[start : start + self.count])):
                yield from results


def run_in_processes(work: Callable[..., None], arguments: Sequence[Any], device: torch.device, count: int) -> None:
    """Call `work(processes, *arguments)` once per process. `device` is the first one's."""
    if count == 1:
        return work(Processes(device), *arguments)
    with tempfile.TemporaryDirectory() as folder:
        try:
            torch.multiprocessing.spawn(_join, (work, arguments, device, count, Path(folder, "rendezvous")), count)
        except torch.multiprocessing.ProcessExitedException as error:
            raise InputError(f"The job stopped because {error}.") from error


def _join(
    rank: int, work: Callable[..., None], arguments: Sequence[Any], device: torch.device, count: int, rendezvous: Path
) -> None:
    if device.type == "cuda":
        device = torch.device("cuda", device.index + rank)
        torch.cuda.set_device(device)
    torch.set_num_threads(max(1, torch.get_num_threads() // count))
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, rendezvous.as_uri(), rank=rank, world_size=count)
    with Console(quiet=rank > 0):
        work(Processes(device, rank, count), *arguments)
    distributed.destroy_process_group()
