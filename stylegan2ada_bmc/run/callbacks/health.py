"""Watches the ticks and the scores for a run that has gone wrong, and remembers where it was still well."""

import logging
import math
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from ...config.rescues import Kind, Setback, as_flags, remedy
from ...config.settings import Settings
from ...config.shape import Size
from ...engine.statistics import Summary
from ...loss import Objective
from .. import state
from ..divergence import Diverged
from ..failure_log import record
from ..symptoms import Signs, decline, frechet_curve
from .base import Callback, Scores, Training, Verdict

log = logging.getLogger(__name__)


class Health(Callback):
    """Raises Diverged, stops the run for a rescue, or warns. All processes have the same statistics, and so agree.

    Only the states of snapshots count as good. When the others are saved depends on the clock, and a rescue must not.
    """

    in_every_process = True

    def __init__(self, settings: Settings, size: Size, own_loss: Objective | None, may_rescue: bool) -> None:
        self.settings = settings
        self._size = size
        self._may_rescue = may_rescue
        self.to_rescue: Setback | None = None
        self._signs = Signs(settings, own_loss)
        # The newest with no sign of failure, the best scoring of those, and the one that a warning last named.
        self._good_states: dict[str, int] = {}

    def on_start(self, training: Training) -> Verdict | None:
        if training.images_seen:  # a fork, or a run from before good states were kept
            self._good_states.setdefault("calm", training.images_seen)
        if self._may_rescue and (failure := self._signs.failure()):  # it was killed before it could go back
            self._answer(training, self.setback(training, *failure))
        return self._verdict()

    def on_tick(self, training: Training, statistics: Summary) -> Verdict | None:
        was_failing = self._signs.failure() is not None
        self._signs.observe(statistics, (training.images_seen - training.tick_began) // self.settings.batch)
        if training.processes.is_main:
            for warning in self._signs.warnings(statistics):
                log.warning(warning)
        if symptom := self._signs.divergence(statistics, has_ended=training.images_seen >= training.total_images):
            raise Diverged(symptom)
        if (failure := self._signs.failure()) and not was_failing:
            self._answer(training, self.setback(training, *failure))
        elif was_failing and not failure:
            log.info("Those signs of failure have gone.")
        return self._verdict()

    def on_snapshot(self, training: Training, path: Path) -> None:
        is_first = "calm" not in self._good_states  # an untrained G may look collapsed
        if self._signs.are_calm() or (is_first and not self._signs.hint_at_divergence()):
            self._good_states["calm"] = training.images_seen

    def on_scores(self, training: Training, scores: Scores) -> Verdict | None:
        images = training.images_seen
        curve = training.processes.on_main(lambda: frechet_curve(training.directory))
        if images not in curve:
            return None
        best_so_far = curve.get(self._good_states.get("best", -1), math.inf)
        if images == self._good_states.get("calm") and curve[images] < best_so_far:
            self._good_states["best"] = images
        if symptom := decline(curve):
            self._answer(training, self.setback(training, "decline", symptom))
        return Verdict.STOP if self.to_rescue else None

    def on_end(self, training: Training) -> None:
        failure = self._signs.failure()
        if failure and training.status == "finished" and training.processes.is_main and not self.to_rescue:
            log.warning(f"The run has not recovered from its {failure[0]}. Its log.txt says how to go back.")

    def setback(self, training: Training, kind: Kind, symptom: str) -> Setback:
        good = self._good_states.get("best" if kind == "decline" else "calm")
        if good is not None and training.processes.on_main(partial(state.damage_to, training.directory, good)):
            good = None
        return Setback(kind=kind, symptom=symptom, noticed_at=training.images_seen, good_state=good)

    def can_rescue(self, setback: Setback) -> bool:
        return self._may_rescue and setback.good_state is not None

    def _answer(self, training: Training, setback: Setback) -> None:
        if self.can_rescue(setback):
            self.to_rescue = self.to_rescue or setback
        elif setback.good_state is not None:
            self._good_states["named"] = setback.good_state
        if training.processes.is_main and record(training.directory, setback) and not self.to_rescue:
            log.warning(f"{setback.sentence}{self._advice(training.directory, setback)}")

    def _advice(self, run_dir: Path, setback: Setback) -> str:
        if setback.good_state is None:
            return ""
        flags = as_flags(remedy(self.settings, self._size, setback.kind).changes)
        return state.offer_of_fork(f"{run_dir}@{setback.good_state}", setback.good_state, flags)

    def _verdict(self) -> Verdict | None:
        if self.to_rescue:
            return Verdict.STOP
        return Verdict.DO_NOT_SAVE if self._signs.hint_at_divergence() else None

    def states_to_keep(self) -> Collection[int]:
        return self._good_states.values()

    def state_dict(self) -> dict[str, Any]:
        signs = self._signs
        return {"streaks": signs.streaks, "has_been_varied": signs.has_been_varied, "good_states": self._good_states}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._signs.streaks, self._signs.has_been_varied = state["streaks"], state["has_been_varied"]
        self._good_states = state["good_states"]
