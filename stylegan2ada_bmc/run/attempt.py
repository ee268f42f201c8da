"""One process's try at training a run from its newest state, and what to say if that fails."""

import contextlib
import logging
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..config.rescues import Setback, as_flags, remedy
from ..errors import InputError
from ..runtime.processes import Processes
from ..storage.records import DIVERGED_FILE
from . import description, rescue, state
from .callbacks import Callback, Health, callbacks_for
from .divergence import Diverged
from .loop import Loop
from .plan import Plan

log = logging.getLogger(__name__)


class Attempt:
    def __init__(self, processes: Processes, plan: Plan, run_dir: Path, callbacks: Sequence[Callback]) -> None:
        self.plan = plan
        self.has_finished = False
        self._health = Health(plan.present_settings, plan.info.size, plan.plugins.loss, rescue.is_allowed(plan))
        with _explaining_failure(plan, run_dir, processes):
            saved_at = processes.gather(state.newest_whole_state(run_dir) if processes.is_main else None)[0]
            self.loop = Loop(plan, run_dir, processes, saved_at, callbacks_for(plan, callbacks, self._health))
        if processes.is_main:
            description.write_options(plan, run_dir)
            (run_dir / DIVERGED_FILE).unlink(missing_ok=True)
        if saved_at is not None:
            log.info(f"Carrying on from {saved_at / 1000:g} of {plan.settings.kimg:g} kimg.")

    def run(self) -> Setback | None:
        """Train until the run ends or is stopped. Return the failure that it is to be rescued from, if any."""
        with _explaining_failure(self.plan, self.loop.run_dir, self.loop.processes):
            try:
                self.has_finished = self.loop.run()
            except Diverged as error:
                setback = self._health.setback(self.loop.training, "divergence", str(error))
                if self._health.can_rescue(setback):
                    return setback
                raise
        return self._health.to_rescue


@contextlib.contextmanager
def _explaining_failure(plan: Plan, run_dir: Path, processes: Processes) -> Iterator[None]:
    try:
        yield
    except Diverged as error:
        cause, changes = remedy(plan.present_settings, plan.info.size, "divergence")
        way_back = " No state was saved."
        if kept := state.saved_images(run_dir):
            way_back = state.offer_of_fork(str(run_dir), kept[0], as_flags(changes))
        message = f"Training has diverged ({error}). The likely cause is {cause}.{way_back}"
        if processes.is_main:
            (run_dir / DIVERGED_FILE).write_text(message + "\n")
        raise Diverged(message, run_dir) from error
    except (RuntimeError, MemoryError) as error:
        if not (isinstance(error, MemoryError) or "out of memory" in str(error) or "allocate memory" in str(error)):
            raise
        size = plan.settings.batch_gpu
        raise InputError(
            f"{processes.device} ran out of memory with {size} images a pass: carry on with "
            f"{shlex.quote(f'--resume={run_dir}')} and a lower --batch-gpu."
        ) from error
