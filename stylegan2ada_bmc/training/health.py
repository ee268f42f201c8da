"""Watches the ticks for a run that has gone wrong."""

import logging
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..loss import OBJECTIVES
from .settings import Settings
from .statistics import Summary

log = logging.getLogger(__name__)

DIVERGED_FILE = "diverged.txt"
# For how many iterations, over at least two ticks, each sign must last. Spikes come and go in a healthy run.
_PATIENCE = {"gradients": 20, "logits": 500}
_WARNING_TICKS = 3
_COLLAPSED = 0.1


class Diverged(InputError):
    def __init__(self, message: str, run_dir: Path = Path()) -> None:
        super().__init__(message)
        self.run_dir = run_dir


class Health:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._streaks: dict[str, list[int]] = {}  # the iterations of each tick since a sign appeared

    @property
    def is_doubtful(self) -> bool:
        """While it is, no state is saved, so that the last good one stays."""
        return any(self._streaks.get(sign) for sign in _PATIENCE)

    def review(self, summary: Summary, iterations: int, speak: bool) -> None:
        """Raises Diverged, or warns. Every process has the same summary, and so comes to the same verdict."""
        means = {name: moments["mean"] for name, moments in summary.items()}
        spoilt = {net: summary.get(f"Gradients/{net}/not_finite", {"num": 0, "mean": 0}) for net in "GD"}
        logits = max(abs(means["Loss/scores/real"]), abs(means["Loss/scores/fake"]))
        signs = {
            "gradients": max(steps["mean"] for steps in spoilt.values()) > 0.5,
            "logits": logits > (1e6 if OBJECTIVES[self.settings.loss].shift_invariant else 100),
            "collapse": means.get("Progress/diversity", 1) < _COLLAPSED,
            "p": self.settings.aug == "ada" and means["Progress/augment"] >= 0.99,
        }
        self._streaks = {
            sign: [*self._streaks.get(sign, []), iterations][-1000:] for sign, shows in signs.items() if shows
        }
        warnings = [
            f"{round(steps['mean'] * steps['num'])} of {net}'s {steps['num']} steps had gradients that were not finite."
            for net, steps in spoilt.items()
            if steps["mean"]
        ]
        if len(self._streaks.get("collapse", [])) == _WARNING_TICKS:
            warnings.append(
                f"G has collapsed: its images vary {means['Progress/diversity']:.1%} as much as the real ones."
            )
        if len(self._streaks.get("p", [])) == _WARNING_TICKS:
            warnings.append(
                "ADA's p is stuck at its limit: D overfits despite it. Try more data, --mirror=1 or a higher --gamma."
            )
        for warning in warnings if speak else ():
            log.warning(warning)
        symptoms = {
            "gradients": "most steps have gradients that are not finite",
            "logits": f"D's logits stay near {logits:.3g}",
        }
        for sign, patience in _PATIENCE.items():
            if len(self._streaks.get(sign, [])) >= 2 and sum(self._streaks[sign]) >= patience:
                raise self.diverged(symptoms[sign])

    def diverged(self, symptom: str) -> Diverged:
        s = self.settings
        causes = {
            "BMC's noise on large logits: try lower gains, or the state form": s.uses_bmc
            and s.bmc_form in ("paper", "released"),
            "a critic that nothing bounds: add --gp-lambda, --gamma or --nf-lambda": s.loss == "wgan"
            and not (s.gamma or s.gp_lambda or s.nf_lambda),
            "too high a --pd-gain": s.pd_gain,
            "too high a learning rate (--glr, --dlr) or too low a --gamma": True,
        }
        return Diverged(f"Training has diverged ({symptom}). The likely cause is {next(filter(causes.get, causes))}.")

    def state_dict(self) -> dict[str, Any]:
        return self._streaks

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._streaks = state
