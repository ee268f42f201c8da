"""Writes the snapshots, marks the best, and applies --keep."""

from pathlib import Path

from ...metrics.labels import class_counts
from ...snapshots import Snapshot, StoredNetwork, write_snapshot
from ...snapshots.best import best_snapshots, point_at_best, run_snapshots
from ...snapshots.snapshot import ROLES
from .. import description
from ..plan import Plan
from .base import Callback, Training


class Snapshots(Callback):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def on_snapshot(self, training: Training, path: Path) -> None:
        assert self.plan.dataset is not None
        networks = {role: StoredNetwork.of(getattr(training, role)) for role in ROLES}
        options = description.options(self.plan)
        if counts := class_counts(self.plan.dataset):  # for scoring it against pictures that have no labels
            options["class_counts"] = counts
        write_snapshot(Snapshot(networks, training.augment_p, training.images_seen, options), path)


class Retention(Callback):
    def after_snapshot(self, training: Training, path: Path) -> None:
        bests = best_snapshots(training.directory)
        if bests:
            point_at_best(bests[-1])
        if keep := training.settings.keep:
            so_far = [snapshot for snapshot in run_snapshots(training.directory) if snapshot <= path]
            for snapshot in so_far[:-keep]:
                if snapshot not in bests:
                    snapshot.unlink()
