"""Contenders take turns, each in a process of its own, so that all meet the same machine."""

import contextlib
import io
import multiprocessing
import resource
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import NamedTuple

import torch

from stylegan2ada_bmc.errors import InputError


class Lap(NamedTuple):
    seconds: float
    peak_bytes: int


class Clock:
    """A contender's side. It calls `start` and `stop` around each lap, until `start` ends its process."""

    def __init__(self, connection: Connection, device: torch.device) -> None:
        self.connection, self.device, self._began = connection, device, 0.0

    def _now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        elif self.device.type == "mps":
            torch.mps.synchronize()
        return time.perf_counter()

    def start(self) -> None:
        self.connection.send(None)
        if not self.connection.recv():
            sys.exit()
        self._began = self._now()

    def stop(self) -> None:
        seconds = self._now() - self._began
        if self.device.type == "cuda":
            peak = torch.cuda.max_memory_reserved(self.device)
        else:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        self.connection.send(Lap(seconds, peak))


Contender = Callable[[Clock], None]


def _compete(contender: Contender, connection: Connection, device: torch.device, threads: int) -> None:
    torch.set_num_threads(threads)
    if not connection.recv():
        return
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            contender(Clock(connection, device))
    except Exception as error:
        if not isinstance(error, InputError):
            traceback.print_exc()  # on a rented machine there may be no second run
        connection.send(f"{type(error).__name__}: {error}".partition("\n")[0])


class DroppedOut(Exception):
    pass


class _Lane:
    def __init__(self, contender: Contender, device: torch.device, threads: int, patience: float | None) -> None:
        context, self.patience = multiprocessing.get_context("spawn"), patience
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_compete, args=(contender, theirs, device, threads))
        self.process.start()
        theirs.close()

    def hear(self) -> Lap:
        if not self.connection.poll(self.patience):
            raise DroppedOut(f"no answer in {self.patience:g} s")
        try:
            answer = self.connection.recv()
        except (EOFError, ConnectionError):
            raise DroppedOut("its process died") from None
        if isinstance(answer, str):
            raise DroppedOut(answer)
        return answer

    def get_ready(self) -> None:
        self._ask()
        self.hear()

    def _ask(self) -> None:
        with contextlib.suppress(ConnectionError):  # `hear` will say that it died
            self.connection.send(True)

    def lap(self) -> Lap:
        self._ask()
        lap = self.hear()
        self.hear()  # it is idle again
        return lap

    def dismiss(self) -> None:
        with contextlib.suppress(OSError):
            self.connection.send(False)

    def close(self) -> None:
        self.dismiss()
        self.process.join(10)
        self.process.kill()


@dataclass
class Results:
    laps: dict[str, list[Lap]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def seconds(self, name: str) -> list[float]:
        return [lap.seconds for lap in self.laps[name]]

    def fastest(self, names: Iterable[str]) -> str | None:
        """Of those that finished."""
        return min(self.laps.keys() & set(names), key=lambda name: sum(self.seconds(name)), default=None)

    def notes(self) -> list[str]:
        return [f"{name} did not finish: {reason}" for name, reason in self.failures.items()]


@dataclass(frozen=True)
class Track:
    device: torch.device
    threads: int
    patience: float | None = None  # the seconds that a contender may take to get ready, or for one lap
    small: bool = False  # tiny sizes, for a rehearsal

    def race(self, contenders: Mapping[str, Contender], laps: int) -> Results:
        results, lanes, began = Results(), dict[str, _Lane](), time.monotonic()

        @contextlib.contextmanager
        def may_drop_out(name: str) -> Iterator[None]:
            try:
                yield
            except DroppedOut as reason:
                results.failures[name] = str(reason)
                results.laps.pop(name, None)
                lanes.pop(name).close()

        try:
            for name, contender in contenders.items():
                lanes[name] = _Lane(contender, self.device, self.threads, self.patience)
            # They import side by side, but warm up alone, since cuDNN chooses its algorithms by timing them.
            for name in contenders:
                with may_drop_out(name):
                    lanes[name].get_ready()
                    print(f"{name} is ready after {time.monotonic() - began:.0f} s.", file=sys.stderr)
            for lap in range(laps):
                for name in list(lanes)[:: -1 if lap % 2 else 1]:
                    with may_drop_out(name):
                        results.laps.setdefault(name, []).append(lanes[name].lap())
        finally:
            for lane in lanes.values():
                lane.dismiss()
            for lane in lanes.values():
                lane.close()
        return results


def ratio(above: Sequence[float], below: Sequence[float], typical: bool = False, layout: str = ".2f") -> str:
    """Of the totals, or the `typical` lap's where all do the same work; and the quartiles lap by lap."""
    low, median, high = statistics.quantiles((a / b for a, b in zip(above, below, strict=True)), method="inclusive")
    return f"{median if typical else sum(above) / sum(below):{layout}}x ({low:{layout}}-{high:{layout}})"
