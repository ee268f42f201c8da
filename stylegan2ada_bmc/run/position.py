"""Where a run is, and the statistics of its time and memory."""

import time
from dataclasses import dataclass

import psutil
import torch

from ..engine.engine import Engine
from ..engine.statistics import Summary


@dataclass
class Position:
    """Where the run is, between two iterations."""

    tick: int = 0  # the one under way
    tick_began: int = 0  # in images
    tick_seconds: float = 0.0
    total_seconds: float = 0.0
    snapshot_images: int | None = None  # the latest snapshot's
    snapshot_tag: str = ""


class Clock:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def lap(self, position: Position) -> float:
        """Return the seconds since the last call, which now count towards the run's total."""
        before, self._last = self._last, time.monotonic()
        position.total_seconds += self._last - before
        return self._last - before


def progress_statistics(engine: Engine, position: Position, maintenance_seconds: float) -> Summary:
    device = engine.processes.device
    peak = reserved = 0
    if device.type == "cuda":
        peak = torch.cuda.max_memory_allocated(device)
        reserved = torch.cuda.max_memory_reserved(device)
        torch.cuda.reset_peak_memory_stats(device)
    values = {
        "Progress/tick": position.tick,
        "Progress/kimg": engine.images_seen / 1000,
        "Progress/augment": engine.augment.p.item(),
        "Resources/cpu_mem_gb": psutil.Process().memory_info().rss / 2**30,
        "Resources/peak_gpu_mem_gb": peak / 2**30,
        "Resources/peak_gpu_mem_reserved_gb": reserved / 2**30,
        "Timing/total_sec": position.total_seconds,
        "Timing/total_hours": position.total_seconds / 3600,
        "Timing/total_days": position.total_seconds / 86400,
        "Timing/sec_per_tick": position.tick_seconds,
        "Timing/sec_per_kimg": position.tick_seconds / (engine.images_seen - position.tick_began) * 1000,
        "Timing/maintenance_sec": maintenance_seconds,
        **{f"Timing/{name}": watch.milliseconds() for name, watch in engine.stopwatches.items()},
    }
    return {name: {"num": 1, "mean": float(value), "std": 0.0} for name, value in values.items()}
