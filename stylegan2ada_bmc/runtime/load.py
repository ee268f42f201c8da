"""How many of this process's cores other programs leave free."""

import contextlib
import os
import time
from typing import NamedTuple

import psutil


class Reading(NamedTuple):
    clock: float
    cores: int
    others: float  # CPU seconds that other programs have taken on those cores, from an arbitrary start

    def free_cores_since(self, earlier: "Reading") -> float:
        return self.cores - (self.others - earlier.others) / (self.clock - earlier.clock)


def read_load() -> Reading:
    """This process's descendants are not other programs. Nor is work of a lower priority, which gives way."""
    cores = psutil.cpu_times(percpu=True)
    if hasattr(os, "sched_getaffinity"):
        allowed = os.sched_getaffinity(0)
        cores = [core for number, core in enumerate(cores) if number in allowed]
    busy = sum(core.user + core.system for core in cores)
    if os.nice(0) > 0:
        busy += sum(core.nice for core in cores)
    own = psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            times = process.cpu_times()
            busy -= times.user + times.system + times.children_user + times.children_system
    return Reading(time.monotonic(), len(cores), busy)
