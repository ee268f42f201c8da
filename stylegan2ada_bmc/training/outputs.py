"""What a run leaves in its directory for people: reports, grids, snapshots and their scores."""

from dataclasses import replace
from pathlib import Path

from ..downloads import without_secrets
from ..metrics.records import read_records
from ..snapshots import Snapshot, StoredNetwork, write_snapshot
from ..snapshots.snapshot import ROLES
from . import description
from .grids import SampleGrid
from .measuring import BEST, measure, point_at_best
from .plan import Plan
from .reporter import Reporter
from .run_directory import snapshot_path
from .statistics import Summary
from .trainer import Trainer


class Outputs:
    """Every process calls every method. Only the main one writes."""

    def __init__(self, plan: Plan, run_dir: Path, trainer: Trainer, next_tick_kimg: float) -> None:
        self.plan, self.run_dir, self.trainer, self.processes = plan, run_dir, trainer, trainer.processes
        self.is_main = trainer.processes.is_main
        if self.is_main:
            self.reporter = Reporter(run_dir, next_tick_kimg)
            self.grid = SampleGrid(plan.settings, trainer.dataset, trainer.G, self.processes.device)

    def begin(self) -> None:
        if self.is_main:
            self.grid.save_reals(self.run_dir / "reals.png")
            self.grid.save_fakes(self.trainer.G_ema, self.run_dir / "fakes_init.png")

    def report(self, summary: Summary) -> None:
        if self.is_main:
            self.reporter.report(summary)

    def draw(self, force: bool) -> None:
        if self.is_main:
            self.reporter.draw(force)

    def save_snapshot(self, tag: str) -> None:
        trainer = self.trainer
        if self.is_main:
            stored = {role: StoredNetwork.of(getattr(trainer, role)) for role in ROLES}
            # Snapshots get published.
            settings = replace(self.plan.settings, resume=without_secrets(self.plan.settings.resume))
            options = description.options(replace(self.plan, settings=settings))
            p = trainer.augment.p.item() if trainer.augment.steps else None
            write_snapshot(
                Snapshot(stored, p, trainer.images_seen, options),
                snapshot_path(self.run_dir, tag),
            )
            self.grid.save_fakes(trainer.G_ema, self.run_dir / f"fakes{tag}.png")

    def measure(self, tag: str) -> None:
        """Score the snapshot by each metric that has not scored it yet, and then apply --keep."""
        trainer, path, kimg = self.trainer, snapshot_path(self.run_dir, tag), self.trainer.images_seen / 1000
        self.processes.copy_from_main(trainer.G_ema.buffers())  # so that all measure the snapshot's batch statistics
        for request in self.plan.requests:
            records = read_records(self.run_dir / f"metric-{request.name}.jsonl") if self.is_main else []
            if not self.processes.any_of(any(record["snapshot_pkl"] == path.name for record in records))[0]:
                results = measure(
                    request, trainer.G_ema, trainer.dataset, self.processes, self.plan.settings.workers, path, kimg
                )
                if self.is_main:
                    self.reporter.report_metrics(results, kimg)
        if self.is_main:
            if self.plan.requests:
                point_at_best(self.run_dir, self.plan.requests[0].name)
            self._discard_old_snapshots(path)

    def _discard_old_snapshots(self, newest: Path) -> None:
        if keep := self.plan.settings.keep:
            best = (self.run_dir / BEST).resolve().name
            so_far = sorted(path for path in self.run_dir.glob(snapshot_path(self.run_dir, "*").name) if path <= newest)
            for path in so_far[:-keep]:
                if path.name != best:
                    path.unlink()

    def close(self) -> None:
        if self.is_main:
            self.reporter.close()
