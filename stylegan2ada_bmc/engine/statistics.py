"""Collects what the phases log, without waiting for the device until a tick ends."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..runtime.processes import Processes

Summary = dict[str, dict[str, float]]  # name → num, mean, std

_MAX_WAITING = 256


class Statistics:
    def __init__(self) -> None:
        self._waiting: defaultdict[str, list[Tensor]] = defaultdict(list)
        self._folded: defaultdict[str, list[tuple[int, Tensor]]] = defaultdict(list)  # still on the device
        self._moments: dict[str, np.ndarray] = {}  # count, sum, sum of squares
        self._latest: Summary = {}

    def add(self, logged: Mapping[str, Tensor]) -> None:
        for name, values in logged.items():
            self._waiting[name].append(values.detach().flatten())
            if len(self._waiting[name]) >= _MAX_WAITING:
                self._fold(name)

    def _fold(self, name: str) -> None:
        values = torch.cat(self._waiting.pop(name))
        values = values.float() if values.is_mps else values.double()  # Apple's GPUs have no float64
        self._folded[name].append((len(values), torch.stack([values.sum(), values.square().sum()])))

    def _bring_to_host(self) -> None:
        for name in list(self._waiting):
            self._fold(name)
        for name, parts in self._folded.items():
            for count, sums in parts:
                self._moments[name] = self._moments.get(name, 0) + np.array([count, *sums.tolist()])
        self._folded.clear()

    def summarise(self, processes: Processes) -> Summary:
        """Return the moments over all processes since the last call. As upstream, a phase that has not run repeats."""
        self._bring_to_host()
        everyone = processes.gather(self._moments)
        for name in dict.fromkeys(name for moments in everyone for name in moments):
            count, total, squares = np.sum([moments[name] for moments in everyone if name in moments], 0).tolist()
            mean = total / count
            deviation = math.sqrt(max(squares / count - mean * mean, 0)) if math.isfinite(mean) else math.nan
            self._latest[name] = {"num": int(count), "mean": mean, "std": deviation}
        self._moments = {}
        return dict(self._latest)

    def state_dict(self) -> dict[str, Any]:
        self._bring_to_host()
        return {"moments": {name: moments.tolist() for name, moments in self._moments.items()}, "latest": self._latest}

    def load_shares(self, states: list[dict[str, Any]]) -> None:
        for state in states:
            self._latest = state["latest"]
            for name, moments in state["moments"].items():
                self._moments[name] = self._moments.get(name, 0) + np.array(moments)


class Stopwatch:
    """Times the last run of a block on the device's own clock."""

    def __init__(self, device: torch.device) -> None:
        self._events = [torch.cuda.Event(enable_timing=True) for _ in range(2)] if device.type == "cuda" else []
        self._times = [0.0, 0.0]

    def _mark(self, end: int) -> None:
        self._times[end] = time.perf_counter()
        if self._events:
            self._events[end].record()

    def __enter__(self) -> None:
        self._mark(0)

    def __exit__(self, *_: object) -> None:
        self._mark(1)

    def milliseconds(self) -> float:
        if self._events and self._times[1]:
            self._events[1].synchronize()
            return self._events[0].elapsed_time(self._events[1])
        return 1000 * (self._times[1] - self._times[0])
