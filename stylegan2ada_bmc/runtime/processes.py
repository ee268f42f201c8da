"""One process's place among those that share a piece of work, and the little that they say to each other."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as distributed
from torch import Tensor

from ..errors import InputError

T = TypeVar("T")


class Failure(Exception):
    """Work failed in some process, and all of them know."""


class LostContact(InputError):
    """The processes cannot talk, which is often only the result of a fault in another of them."""


def _call(collective: Callable[..., object], *arguments: Any, **options: Any) -> Any:
    try:
        return collective(*arguments, **options)
    except RuntimeError as error:
        # All of it: NCCL gives its reason in the last lines.
        raise LostContact(
            f"The job stopped because another of its processes died or cannot be reached: {str(error).strip()}"
        ) from error


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def average(self, tensor: Tensor, meanwhile: Callable[[], None] | None = None) -> Tensor:
        """Replace the tensor by its mean over the processes, and return it. `meanwhile` must leave it alone."""
        exchange = _call(distributed.all_reduce, tensor, async_op=True) if self.count > 1 else None
        if meanwhile:
            meanwhile()
        if exchange is not None:
            _call(exchange.wait)  # on CUDA it is the stream that waits
            tensor /= self.count
        return tensor

    def any_of(self, *flags: bool) -> list[bool]:
        """Return for each flag, whether any process has it set. Cheap enough for every iteration."""
        return (self.average(torch.tensor(flags, dtype=torch.float32)) > 0).tolist() if self.count > 1 else list(flags)

    def gather(self, value: T) -> list[T]:
        values = [value] * self.count
        if self.count > 1:
            _call(distributed.all_gather_object, values, value)
        return values

    def copy_from_main(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.count > 1 else ():
            _call(distributed.broadcast, tensor, 0)

    def together(self, work: Callable[[], T]) -> list[T]:
        """Return each process's result. If the work fails in one, all raise Failure, so that none is left waiting."""
        outcome: tuple[str | None, Any]
        try:
            outcome = None, work()
        except Exception as error:
            outcome = str(error).strip().rstrip(".") or type(error).__name__, None
        outcomes: list[Any] = self.gather(outcome)
        if reason := next((reason for reason, _ in outcomes if reason), None):
            raise Failure(reason)
        return [result for _, result in outcomes]

    def on_main(self, work: Callable[[], T]) -> T:
        """As `together`, but only the main process works, and all get its result."""
        return self.together(lambda: [work()] if self.is_main else [])[0][0]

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
