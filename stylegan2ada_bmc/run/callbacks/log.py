"""The progress bar, and each tick as a line of the log and of stats.jsonl."""

import json
import logging
import time

from tqdm import tqdm

from ...engine.statistics import Summary
from ...runtime.console import format_duration, is_quiet
from .base import Callback, Training, means_of

log = logging.getLogger(__name__)

_TICKS_TO_WARM_UP = 2
_BAR = "{percentage:3.0f}%|{bar}| {n:.1f}/{total:.1f} kimg, {remaining} left"


def tick_line(means: dict[str, float]) -> str:
    fields = (
        ("tick", "Progress/tick", "<5.0f"),
        ("kimg", "Progress/kimg", "<8.1f"),
        ("time", "time", "<12"),
        ("sec/tick", "Timing/sec_per_tick", "<7.1f"),
        ("sec/kimg", "Timing/sec_per_kimg", "<7.2f"),
        ("maintenance", "Timing/maintenance_sec", "<6.1f"),
        ("cpumem", "Resources/cpu_mem_gb", "<6.2f"),
        ("gpumem", "Resources/peak_gpu_mem_gb", "<6.2f"),
        ("reserved", "Resources/peak_gpu_mem_reserved_gb", "<6.2f"),
        ("augment", "Progress/augment", ".3f"),
    )
    values = {**means, "time": format_duration(means["Timing/total_sec"])}
    return " ".join(f"{label} {values[name]:{layout}}" for label, name, layout in fields)


class Log(Callback):
    def on_start(self, training: Training) -> None:
        self._first_tick = training.tick

    def on_tick(self, training: Training, statistics: Summary) -> None:
        means = means_of(statistics)
        log.info(tick_line(means))
        left = (training.total_images - training.images_seen) / 1000
        if training.tick == self._first_tick + _TICKS_TO_WARM_UP and left:
            duration = format_duration(left * means["Timing/sec_per_kimg"])
            log.info(f"At this pace the other {left:g} kimg take {duration}, besides snapshots and their scores.")
        with (training.directory / "stats.jsonl").open("a") as file:
            file.write(json.dumps({**statistics, "timestamp": time.time()}) + "\n")


class ProgressBar(Callback):
    def on_start(self, training: Training) -> None:
        self._bar = tqdm(
            total=training.total_images,
            initial=training.images_seen,
            disable=is_quiet() or None,  # None shows it on a terminal alone
            unit_scale=0.001,
            bar_format=_BAR,
            smoothing=0.02,
            leave=False,
            dynamic_ncols=True,
        )

    def on_iteration(self, training: Training) -> None:
        self._bar.update(training.settings.batch)

    def on_end(self, training: Training) -> None:
        self._bar.close()
