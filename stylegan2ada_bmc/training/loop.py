"""Runs a trainer to the end, tick by tick, with its reports, grids and snapshots."""

import contextlib
import itertools
import time
from pathlib import Path
from typing import Any

import psutil
import torch
from tqdm import tqdm

from ..data.loader import batch_items, load_batches
from ..processes import Processes
from ..snapshots import Snapshot, StoredNetwork, write_snapshot
from . import description
from .grids import SampleGrid
from .measuring import measure, point_at_best
from .plan import Plan
from .reporter import Reporter
from .run_directory import snapshot_path, snapshot_tag
from .statistics import Summary
from .streams import stream_seed
from .trainer import Trainer

_BAR = "{percentage:3.0f}%|{bar}| {n:.1f}/{total:.1f} kimg, {remaining} left"


class Loop:
    def __init__(self, plan: Plan, run_dir: Path, processes: Processes) -> None:
        self.started = time.monotonic()
        self.plan, self.settings, self.run_dir, self.processes = plan, plan.settings, run_dir, processes
        self.trainer = Trainer(plan, processes)
        if processes.is_main:
            self.reporter = Reporter(run_dir)
            self.grid = SampleGrid(plan.settings, self.trainer.dataset, self.trainer.G.z_dim, processes.device)

    def run(self) -> None:
        settings, trainer, is_main = self.settings, self.trainer, self.processes.is_main
        order = batch_items(len(trainer.dataset), settings.batch, stream_seed(settings.seed, "data"))
        shares = (items.reshape(settings.gpus, -1)[self.processes.rank] for items in order)
        batches = load_batches(trainer.dataset, shares, settings.workers, self.processes.device)
        total = -(-settings.total_images // settings.batch) * settings.batch
        with contextlib.ExitStack() as stack:
            stack.callback(batches.close)
            if is_main:
                stack.callback(self.reporter.close)
                self.grid.save_reals(self.run_dir / "reals.png")
                self.grid.save_fakes(trainer.G_ema, self.run_dir / "fakes_init.png")
            bar = tqdm(
                total=total,
                unit_scale=0.001,
                bar_format=_BAR,
                smoothing=0.02,
                leave=False,
                dynamic_ncols=True,
                disable=None if is_main else True,
            )
            stack.enter_context(bar)
            tick_ended = self.started
            for tick in itertools.count():
                tick_started, before = time.monotonic(), trainer.images_seen
                goal = min(before + settings.tick_images, total) if tick else 1
                while trainer.images_seen < goal:
                    ends_tick = trainer.is_last_generator_step_before(goal)
                    with trainer.measuring_shift() if ends_tick else contextlib.nullcontext():
                        trainer.iterate(*next(batches))
                    bar.update(settings.batch)
                summary = self._summarise(tick, trainer.images_seen - before, tick_started, tick_started - tick_ended)
                tick_ended, last = time.monotonic(), trainer.images_seen >= total
                if is_main:
                    self.reporter.report(summary)
                if last or tick % settings.snap == 0:
                    self._measure(self.processes.gather(self._save_snapshot() if is_main else None)[0])
                if is_main:
                    self.reporter.draw(force=last)
                if last:
                    return

    def _summarise(self, tick: int, images: int, tick_started: float, maintenance: float) -> Summary:
        summary, device = self.trainer.statistics.summarise(self.processes), self.processes.device
        peak = 0
        if device.type == "cuda":
            peak = torch.cuda.max_memory_allocated(device)
            torch.cuda.reset_peak_memory_stats(device)
        now = time.monotonic()
        values = {
            "Progress/tick": tick,
            "Progress/kimg": self.trainer.images_seen / 1000,
            "Progress/augment": self.trainer.augment.p.item(),
            "Resources/cpu_mem_gb": psutil.Process().memory_info().rss / 2**30,
            "Resources/peak_gpu_mem_gb": peak / 2**30,
            "Timing/total_sec": now - self.started,
            "Timing/total_hours": (now - self.started) / 3600,
            "Timing/total_days": (now - self.started) / 86400,
            "Timing/sec_per_tick": now - tick_started,
            "Timing/sec_per_kimg": (now - tick_started) / images * 1000,
            "Timing/maintenance_sec": maintenance,
            **{f"Timing/{name}": watch.milliseconds() for name, watch in self.trainer.stopwatches.items()},
        }
        return summary | {name: {"num": 1, "mean": float(value), "std": 0.0} for name, value in values.items()}

    def _save_snapshot(self) -> Path:
        trainer = self.trainer
        tag = snapshot_tag(self.run_dir, trainer.images_seen)
        stored = {role: StoredNetwork.of(getattr(trainer, role)) for role in ("G", "D", "G_ema")}
        p = trainer.augment.p.item() if trainer.augment.steps else None
        snapshot = Snapshot(stored, p, trainer.images_seen, description.options(self.plan))
        write_snapshot(snapshot, snapshot_path(self.run_dir, tag))
        self.grid.save_fakes(trainer.G_ema, self.run_dir / f"fakes{tag}.png")
        return snapshot_path(self.run_dir, tag)

    def _measure(self, snapshot: Any) -> None:
        trainer, kimg = self.trainer, self.trainer.images_seen / 1000
        self.processes.copy_from_main(trainer.G_ema.buffers())  # so that all measure the snapshot's batch statistics
        for request in self.plan.requests:
            results = measure(
                request, trainer.G_ema, trainer.dataset, self.processes, self.settings.workers, snapshot, kimg
            )
            if results and self.processes.is_main:
                self.reporter.report_metrics(results, kimg)
                if request is self.plan.requests[0]:
                    point_at_best(self.run_dir, request.name)
