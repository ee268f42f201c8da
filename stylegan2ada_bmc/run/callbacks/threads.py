"""Gives up a CPU run's threads while other programs need the cores.

OpenMP's and oneDNN's threads wait for each other by spinning, so one that is held up holds up all.
"""

import logging
import math
import os
import time
from collections.abc import Callable

import torch

from ...runtime.load import Reading, read_load
from ..plan import Plan
from .base import Callback, Training

log = logging.getLogger(__name__)

_WINDOW_SECONDS = 1.0
_TOLERATED = 0.3  # of a core. A busy program that shares one with a thread gets about a half


def may_change_threads(plan: Plan) -> bool:
    return plan.device.type == "cpu" and plan.settings.gpus == 1 and "OMP_NUM_THREADS" not in os.environ


class Threads(Callback):
    def __init__(self, read: Callable[[], Reading] = read_load) -> None:
        self._read = read

    def on_start(self, training: Training) -> None:
        self._most = self._fitted_before = torch.get_num_threads()
        self._reading = self._read()
        self._has_said = False

    def on_iteration(self, training: Training) -> None:
        if self._most == 1 or time.monotonic() - self._reading.clock < _WINDOW_SECONDS:
            return
        earlier, self._reading = self._reading, self._read()
        fitting = min(self._most, max(1, math.floor(self._reading.free_cores_since(earlier) + _TOLERATED)))
        # The middle one, so that it takes two windows to change anything.
        threads = sorted([torch.get_num_threads(), self._fitted_before, fitting])[1]
        self._fitted_before = fitting
        if threads == torch.get_num_threads():
            return
        torch.set_num_threads(threads)
        if not self._has_said:
            self._has_said = True
            log.info(
                f"The machine is busy, so the run takes {threads} of its {self._most} threads until that changes. "
                "It now rounds differently: to repeat a run bit for bit, set OMP_NUM_THREADS."
            )

    def on_end(self, training: Training) -> None:
        if self._has_said:
            torch.set_num_threads(self._most)
