"""Steps an engine to the end or until it is stopped, saves its state, and tells the callbacks."""

import contextlib
import math
import shlex
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from torch import Tensor

from ..data.loader import batch_items, load_batches
from ..engine.probe import Probe
from ..engine.streams import stream_seed
from ..errors import InputError
from ..runtime.processes import Failure, Processes
from ..runtime.signals import stop_requested
from . import state
from .assembly import assemble
from .callbacks import Callback, Training, Verdict
from .callbacks.audience import Audience
from .directory import snapshot_path, snapshot_tag
from .divergence import Diverged
from .plan import Plan
from .position import Clock, progress_statistics
from .rewind import rewind

Batches = Iterator[tuple[Tensor, Tensor]]


def _next_batch(batches: Batches) -> tuple[tuple[Tensor, ...], str]:
    """Return the batch, or an empty one and why."""
    try:
        return next(batches), ""
    except InputError as error:
        return (), str(error)
    except (RuntimeError, OSError, EOFError) as error:
        return (), f"The pictures could not be loaded ({str(error).strip()})."


class Loop:
    def __init__(
        self, plan: Plan, run_dir: Path, processes: Processes, saved_at: int | None, callbacks: Sequence[Callback]
    ) -> None:
        assert plan.dataset is not None
        self.clock = Clock()
        self.settings = plan.present_settings
        self.dataset = plan.dataset
        self.run_dir = run_dir
        self.processes = processes
        self.saved_at = saved_at
        self.engine, self.position, callback_states = assemble(plan, run_dir, processes, saved_at)
        seen, batch = self.engine.images_seen, self.settings.batch
        if processes.is_main:
            state.keep_only(run_dir, [images for images in state.saved_images(run_dir) if images <= (saved_at or 0)])
            rewind(run_dir, self.position.tick, seen)
        self.probe = Probe(self.engine, self.dataset.load)
        self.training = Training(
            run_dir,
            self.settings,
            processes,
            self.engine.G,
            self.engine.D,
            self.engine.G_ema,
            is_new=saved_at is None,
            images_seen=seen,
            total_images=seen + batch * math.ceil((self.settings.total_images - seen) / batch),
            tick=self.position.tick,
            tick_began=self.position.tick_began,
        )
        self.audience = Audience(callbacks, self.training)
        self.audience.load_state_dict(callback_states)
        self.verdicts: set[Verdict] = set()
        self._saved_time = time.monotonic()

    def run(self) -> bool:
        """Train to the end and return True, or return False if a signal or a callback stopped the run."""
        settings, engine, training = self.settings, self.engine, self.training
        order = batch_items(len(self.dataset), settings.batch, stream_seed(settings.seed, "data"), engine.images_seen)
        shares = (items.reshape(settings.gpus, -1)[self.processes.rank] for items in order)
        batches = load_batches(self.dataset, shares, settings.workers, self.processes.device)
        with contextlib.closing(batches), self.audience.listening() as self.verdicts:
            if self.saved_at is None:
                self._save_state()  # from here on, a fork does not need its parent
            elif self.position.snapshot_images == engine.images_seen:  # it may have been stopped while it was scored
                self._follow_snapshot()
            while engine.images_seen < training.total_images and Verdict.STOP not in self.verdicts:
                self._run_tick(batches)
            training.status = "finished" if engine.images_seen >= training.total_images else "stopped"
        return training.status == "finished"

    def _run_tick(self, batches: Batches) -> None:
        engine, position, training = self.engine, self.position, self.training
        training.tick, training.tick_began = position.tick, position.tick_began
        goal = min(position.tick_began + self.settings.tick_images, training.total_images) if position.tick else 1
        maintenance_seconds = self.clock.lap(position)
        while engine.images_seen < goal:
            batch = self._batch_unless_stopped(batches)
            if not batch:
                self.verdicts.add(Verdict.STOP)
                return
            is_probed = engine.is_last_generator_step_before(goal)
            with self.probe.around_iteration() if is_probed else contextlib.nullcontext():
                engine.iterate(*batch)
            training.images_seen = engine.images_seen
            position.tick_seconds += self.clock.lap(position)
            self.audience.iteration()
            maintenance_seconds += self.clock.lap(position)
        self._end_tick(maintenance_seconds)

    def _batch_unless_stopped(self, batches: Batches) -> tuple[Tensor, ...]:
        """Return the next batch, or an empty one after a signal. Save the state first if that is called for."""
        is_due = time.monotonic() - self._saved_time >= 60 * self.settings.state_minutes
        batch, obstacle = _next_batch(batches)
        stop, has_no_batch, is_due = self.processes.any_of(stop_requested(), not batch, is_due)
        if stop or has_no_batch or is_due:
            self._save_state()
        if has_no_batch and not stop:
            reason = next(filter(None, self.processes.gather(obstacle)))
            raise InputError(f"{reason} {self.farewell()}")
        return () if stop else batch

    def _end_tick(self, maintenance_seconds: float) -> None:
        engine, position, images = self.engine, self.position, self.engine.images_seen
        statistics = engine.statistics.summarise(self.processes)  # which waits for the device
        position.tick_seconds += self.clock.lap(position)
        self.training.augment_p = engine.augment.p.item() if engine.augment.steps else None
        self.verdicts = self.audience.tick(statistics | progress_statistics(engine, position, maintenance_seconds))
        self._check_weights()
        is_last = images >= self.training.total_images or Verdict.STOP in self.verdicts
        takes_snapshot = is_last or position.tick % self.settings.snap == 0
        position.tick += 1
        position.tick_began = images
        position.tick_seconds = 0.0
        if takes_snapshot:
            position.snapshot_tag = snapshot_tag(images, position.snapshot_images)
            position.snapshot_images = images
            self.audience.snapshot(snapshot_path(self.run_dir, position.snapshot_tag))
            self._save_state(despite_verdicts=images >= self.training.total_images)
            self._follow_snapshot()

    def _follow_snapshot(self) -> None:
        self.engine.share_average()
        self.verdicts |= self.audience.after_snapshot(snapshot_path(self.run_dir, self.position.snapshot_tag))

    def farewell(self) -> str:
        """Return what a run that stops before its end has to say."""
        flag = shlex.quote(f"--resume={self.run_dir}")
        again = ", beside the run's own code," if self.engine.plugins else ""
        return f"Stopped, with the state at {(self.saved_at or 0) / 1000:g} kimg. {flag}{again} carries on."

    def _check_weights(self) -> None:
        if self.processes.any_of(not self.engine.weights_are_finite())[0]:
            raise Diverged("the weights are not finite")

    def _save_state(self, despite_verdicts: bool = False) -> None:
        images, self._saved_time = self.engine.images_seen, time.monotonic()
        if images in (0, self.saved_at) or (Verdict.DO_NOT_SAVE in self.verdicts and not despite_verdicts):
            return
        self._check_weights()
        alike, own = self.engine.state()
        common = {
            "trainer": alike,
            "callbacks": self.audience.state_dict(),
            "position": vars(self.position),
            "dataset": vars(self.dataset.info),
        }
        try:
            state.save_state(self.run_dir, images, common, own, self.processes, self.audience.states_to_keep())
        except Failure as failure:
            raise InputError(f"The training state could not be saved in {self.run_dir} ({failure}).") from failure
        self.saved_at = images
