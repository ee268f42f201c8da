"""Keeps progress.png up to date, in a small share of the run's time."""

import time

from ...engine.statistics import Summary
from ...storage.records import own_records, read_metric_records, read_tick_means
from ..progress_picture import draw_curves
from .base import Callback, Scores, Training, means_of

_MAX_SHARE_OF_TIME = 0.02
_USUAL_SECONDS = 1.0  # for the first drawing, which also imports matplotlib


class Curves(Callback):
    def on_start(self, training: Training) -> None:
        self.ticks = read_tick_means(training.directory)
        by_kimg: dict[float | None, dict[str, float]] = {tick["Progress/kimg"]: tick for tick in self.ticks}
        for record in own_records(read_metric_records(training.directory)):
            by_kimg.get(record.get("kimg"), {}).update(_as_statistics(record["results"]))
        self._next_drawing = time.monotonic() + _USUAL_SECONDS / _MAX_SHARE_OF_TIME
        self._is_stale = False

    def on_tick(self, training: Training, statistics: Summary) -> None:
        self.ticks.append(means_of(statistics))
        self._is_stale = True

    def on_scores(self, training: Training, scores: Scores) -> None:
        if self.ticks:
            self.ticks[-1].update(_as_statistics(scores))
            self._is_stale = True

    def on_iteration(self, training: Training) -> None:
        """Draw only now, so that a tick and its scores take one drawing."""
        if self._is_stale and time.monotonic() >= self._next_drawing:
            self._draw(training)

    def on_end(self, training: Training) -> None:
        if self._is_stale and training.status != "failed":
            self._draw(training)

    def _draw(self, training: Training) -> None:
        started = time.monotonic()
        draw_curves(self.ticks, training.directory / "progress.png")
        self._next_drawing = started + (time.monotonic() - started) / _MAX_SHARE_OF_TIME
        self._is_stale = False


def _as_statistics(scores: Scores) -> dict[str, float]:
    return {f"Metrics/{name}": score for name, score in scores.items()}
