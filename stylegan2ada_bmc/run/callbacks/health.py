"""Watches the ticks for a run that has gone wrong."""

import logging
from typing import Any

from ...config.settings import Settings
from ...engine.statistics import Summary
from ...loss import OBJECTIVES, Objective
from ..divergence import diverged
from .base import Callback, Training, Verdict, means_of

log = logging.getLogger(__name__)

# For how many iterations, over at least two ticks, each sign must last. Spikes come and go in a healthy run.
_PATIENCE = {"gradients": 20, "logits": 500}
_WARNING_TICKS = 3
_COLLAPSED = 0.1
_NOT_FINITE = "most steps have gradients that are not finite"


def _share_of_steps_lost(means: dict[str, float], network: str) -> float:
    return means.get(f"Gradients/{network}/not_finite", 0) + means.get(f"Gradients/{network}/skipped", 0)


class Health(Callback):
    """Raises Diverged, or warns. Every process has the same statistics, and so comes to the same end."""

    in_every_process = True

    def __init__(self, settings: Settings, own_loss: Objective | None = None) -> None:
        self.settings = settings
        self._largest_logit = 1e6 if (own_loss or OBJECTIVES[settings.loss]).shift_invariant else 100
        self._streaks: dict[str, list[int]] = {}  # the iterations of each tick since a sign appeared

    def on_start(self, training: Training) -> Verdict | None:
        return self._verdict()

    def on_tick(self, training: Training, statistics: Summary) -> Verdict | None:
        means = means_of(statistics)
        logits = max(abs(means["Loss/scores/real"]), abs(means["Loss/scores/fake"]))
        signs = {
            "gradients": max(means.get(f"Gradients/{network}/not_finite", 0) for network in "GD") > 0.5,
            "logits": logits > self._largest_logit,
            "no step": max(_share_of_steps_lost(means, network) for network in "GD") > 0.5,
            "any": True,
            "collapse": means.get("Progress/diversity", 1) < _COLLAPSED,
            "p": self.settings.aug == "ada" and means["Progress/augment"] >= 0.99,
        }
        iterations = (training.images_seen - training.tick_began) // self.settings.batch
        self._streaks = {
            sign: [*self._streaks.get(sign, []), iterations][-1000:] for sign, shows in signs.items() if shows
        }
        if training.processes.is_main:
            self._warn(statistics)
        if self._has_lasted("gradients"):
            raise diverged(self.settings, _NOT_FINITE)
        if self._has_lasted("logits"):
            raise diverged(self.settings, f"D's logits stay near {logits:.3g}")
        # A run may be too short to try anyone's patience, and still mostly not have trained.
        has_ended = training.images_seen >= training.total_images
        if has_ended and 2 * sum(self._streaks.get("no step", [])) > sum(self._streaks["any"]):
            raise diverged(self.settings, _NOT_FINITE)
        return self._verdict()

    def _has_lasted(self, sign: str) -> bool:
        streak = self._streaks.get(sign, [])
        return len(streak) >= 2 and sum(streak) >= _PATIENCE[sign]

    def _verdict(self) -> Verdict | None:
        """While a sign of divergence shows, the last good state must stay."""
        return Verdict.DO_NOT_SAVE if any(sign in self._streaks for sign in _PATIENCE) else None

    def _warn(self, statistics: Summary) -> None:
        for network in "GD":
            steps = statistics.get(f"Gradients/{network}/not_finite")
            if steps and steps["mean"]:
                spoilt = round(steps["mean"] * steps["num"])
                log.warning(f"{spoilt} of {network}'s {steps['num']} steps had gradients that were not finite.")
        if len(self._streaks.get("collapse", [])) == _WARNING_TICKS:
            diversity = statistics["Progress/diversity"]["mean"]
            log.warning(f"G has collapsed: its images vary {diversity:.1%} as much as the real ones.")
        if len(self._streaks.get("p", [])) == _WARNING_TICKS:
            log.warning(
                "ADA's p is stuck at its limit: D overfits despite it. Try more data, --mirror=1 or a higher --gamma."
            )

    def state_dict(self) -> dict[str, Any]:
        return self._streaks

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._streaks = state
