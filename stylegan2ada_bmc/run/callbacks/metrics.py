"""Scores each snapshot by one metric."""

import logging
from pathlib import Path

from ...data.dataset import Dataset
from ...metrics.evaluate import evaluate, report
from ...metrics.request import Request
from ...storage.records import BY_RUN, format_results, own_records, read_metric_records
from .base import Callback, Scores, Training

log = logging.getLogger(__name__)


class Metric(Callback):
    in_every_process = True

    def __init__(self, request: Request, dataset: Dataset, decides_best: bool) -> None:
        self.request = request
        self.dataset = dataset
        self.decides_best = decides_best

    def after_snapshot(self, training: Training, path: Path) -> Scores | None:
        processes = training.processes
        known = processes.gather(self._earlier_scores(path) if processes.is_main else None)[0]
        if known is not None:
            return known
        try:
            record = evaluate(self.request, training.G_ema, self.dataset, processes, training.settings.workers)
            if processes.is_main:
                marks = {"scored_by": BY_RUN, "decides_best": self.decides_best}
                report(record | marks, path.parent, path.name, training.kimg)
                log.info(f"Scores at {training.kimg:g} kimg: {format_results(record['results'])}")
        except Exception as error:  # a week's run is worth more than one of its scores
            if processes.is_main:
                log.warning(f"{self.request.name} could not be computed for {path.name}: {error}.")
            return None
        return record["results"]

    def _earlier_scores(self, snapshot: Path) -> Scores | None:
        """Return None if it is still to be scored. What calc_metrics added may have been measured in another way."""
        for record in own_records(read_metric_records(snapshot.parent)):
            if record["metric"] == self.request.name and record.get("snapshot_pkl") == snapshot.name:
                return record["results"]
        return None if snapshot.exists() else {}
