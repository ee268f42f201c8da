"""Calls a function in new processes, and brings back its result or the first cause of its failure."""

import contextlib
import multiprocessing.connection
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import torch

from ..errors import InputError
from .console import Console, is_quiet
from .processes import LostContact
from .signals import deferring_stops

T = TypeVar("T")

_SECONDS_TO_END = 10  # for the others to write their last lines, once one process has failed


class _Reports:
    """What the children tell their parent, in the order of its arrival."""

    def __init__(self, readers: Sequence[Connection]) -> None:
        self.unread = list(readers)
        self.results: list[Any] = []
        self.errors: list[Exception] = []
        self.lost_contacts: list[LostContact] = []

    def take(self) -> None:
        for reader in [reader for reader in self.unread if reader.poll()]:
            self.unread.remove(reader)
            with reader, contextlib.suppress(EOFError, OSError):  # its child said nothing, or was killed as it spoke
                result, error = reader.recv()
                if error is None:
                    self.results.append(result)
                elif isinstance(error, LostContact):
                    self.lost_contacts.append(error)
                else:
                    self.errors.append(error)


def spawn(work: Callable[[int], T], count: int) -> T:
    """Call `work(rank)` in each of `count` new processes. Return the first one's result, or raise what went wrong."""
    readers, writers = zip(*(multiprocessing.Pipe(duplex=False) for _ in range(count)), strict=True)
    reports = _Reports(readers)
    children: Any = torch.multiprocessing.spawn(_child, (work, writers, is_quiet()), count, join=False)
    for writer in writers:
        writer.close()

    def pass_on(number: int) -> None:
        for child in children.processes:
            if child.is_alive():
                os.kill(child.pid, number)

    with deferring_stops(pass_on):
        codes = _wait_for_end_or_failure(children.processes, reports)
        with contextlib.suppress(torch.multiprocessing.ProcessExitedException):
            while not children.join(grace_period=_SECONDS_TO_END):
                pass
    reports.take()
    if any(codes):
        raise _first_cause(reports, codes)
    if not reports.results:
        raise KeyboardInterrupt  # torch ends an interrupted child with status 0
    return reports.results[0]


def _wait_for_end_or_failure(children: Sequence[Any], reports: _Reports) -> list[int | None]:
    """Return the exit codes at that moment, before any survivor is killed."""
    while True:
        reports.take()  # a child cannot end until a long report has been read
        codes = [child.exitcode for child in children]
        running = [child.sentinel for child, code in zip(children, codes, strict=True) if code is None]
        if any(codes) or not running:
            return codes
        multiprocessing.connection.wait([*running, *reports.unread])


def _first_cause(reports: _Reports, codes: Sequence[int | None]) -> Exception:
    """Return the error to report. Losing contact comes last, because the process that was lost has the better story."""
    if reports.errors:
        return reports.errors[0]
    failed = {rank: code for rank, code in enumerate(codes) if code}
    for rank, code in failed.items():
        if code < 0:
            return InputError(f"The job stopped because process {rank} was killed by {signal.Signals(-code).name}.")
    if reports.lost_contacts:
        return reports.lost_contacts[0]
    rank = min(failed)
    return InputError(f"The job stopped because process {rank} ended with status {failed[rank]}.")


def _child(rank: int, work: Callable[[int], object], writers: Sequence[Connection], quiet: bool) -> None:
    parent = writers[rank]
    for writer in writers:
        if writer is not parent:
            writer.close()  # or the parent would wait for the rest of a killed child's report
    try:
        with Console(quiet or rank > 0):
            result = work(rank)
    except (InputError, OSError) as error:
        parent.send((None, error))
    except Exception:
        parent.send((None, RuntimeError(f"Process {rank} failed.\n{traceback.format_exc()}")))
    else:
        if rank == 0:
            parent.send((result, None))
        return
    sys.exit(1)
