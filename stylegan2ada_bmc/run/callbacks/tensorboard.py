"""The statistics and scores as TensorBoard's events."""

from ...engine.statistics import Summary
from ...storage.records import own_records, read_metric_records
from .base import Callback, Scores, Training, means_of


class TensorBoard(Callback):
    def on_start(self, training: Training) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # It forgets what it has from the end of the tick under way, which is about to be logged again.
        tick_ends = min(training.tick_began + training.settings.tick_images, training.total_images)
        self._events = SummaryWriter(str(training.directory), purge_step=tick_ends // 1000 if training.tick else 0)
        records = own_records(read_metric_records(training.directory))
        self._written = {(name, record.get("kimg")) for record in records for name in record["results"]}

    def on_tick(self, training: Training, statistics: Summary) -> None:
        self._write(means_of(statistics), training)

    def on_scores(self, training: Training, scores: Scores) -> None:
        new = {name: score for name, score in scores.items() if (name, training.kimg) not in self._written}
        self._write({f"Metrics/{name}": score for name, score in new.items()}, training)

    def _write(self, values: dict[str, float], training: Training) -> None:
        for name, value in values.items():
            self._events.add_scalar(name, value, int(training.kimg))
        self._events.flush()

    def on_end(self, training: Training) -> None:
        self._events.close()
