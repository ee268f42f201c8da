"""What a failing run looks like in its statistics and its scores. docs/failures.md has these rules in words."""

import math
from pathlib import Path
from typing import NamedTuple

from ..config.rescues import Kind
from ..config.settings import Settings
from ..engine.statistics import Summary
from ..loss import OBJECTIVES, Objective
from ..storage.records import format_score, headline, method_of, own_records, read_metric_records

_COLLAPSED, _VARIED = 0.3, 0.5  # G's diversity
_NO_LOSS = 0.02
_FLAT = 0.005  # the spread of D's logits
_WILD = 1e4  # the same. A critic can be past saving long before its mean logit counts as divergence
_FROZEN = 0.01  # the shifting difference, over G's learning rate
_LEAST_RATE = 1e-6  # smaller steps are lost to rounding
_WORSE, _WORSE_SCORES = 1.3, 2
_STUCK_TICKS = 3
_NOT_FINITE = "most steps have gradients that are not finite"


class _Rule(NamedTuple):
    kind: Kind
    patience: int  # in iterations, over at least two ticks. Spikes come and go in a healthy run
    symptom: str


_DIVERGENCE_PATIENCE = {"gradients": 20, "logits": 500}
# The long waits are for what a slow start can look like.
_RULES = {
    "starved": _Rule("stall", 500, "D has won, and G's loss has no slope left"),
    "flat": _Rule("dead discriminator", 500, "D gives every picture the same logit"),
    "collapse": _Rule("collapse", 500, f"G's images vary less than {_COLLAPSED:.0%} as much as the real ones"),
    "frozen": _Rule("stall", 500, "G's images have stopped changing"),
    "won": _Rule("stall", 5000, "D has won, and G has not caught up"),
    "uniform": _Rule("collapse", 5000, "G's images have never begun to vary"),
}


def _has_lasted(streak: list[int], patience: int) -> bool:
    return len(streak) >= 2 and sum(streak) >= patience


def _mean(statistics: Summary, name: str, default: float = 0.0) -> float:
    return statistics[name]["mean"] if name in statistics else default


def _largest_logit(statistics: Summary) -> float:
    return max(abs(_mean(statistics, f"Loss/scores/{kind}")) for kind in ("real", "fake"))


class Signs:
    """Follows how long each sign has shown without a break."""

    def __init__(self, settings: Settings, own_loss: Objective | None = None) -> None:
        self._settings = settings
        self._logit_bound = 1e6 if (own_loss or OBJECTIVES[settings.loss]).shift_invariant else 100
        # WGAN's loss has no floor. Hinge's is zero whenever D is ahead, as it is through ProjectedGAN's slow start.
        self._no_loss_is_a_win = own_loss is None and settings.loss not in ("wgan", "hinge")
        self.streaks: dict[str, list[int]] = {}  # the iterations of each tick, with the oldest added together
        self.has_been_varied = False

    def observe(self, statistics: Summary, iterations: int) -> None:
        self.has_been_varied |= _mean(statistics, "Progress/diversity") >= _VARIED
        before = self.streaks
        self.streaks = {}
        for sign, shows in self._showing(statistics).items():
            if shows:
                streak = [*before.get(sign, []), iterations]
                if len(streak) > _STUCK_TICKS + 1:
                    streak = [streak[0] + streak[1], *streak[2:]]
                self.streaks[sign] = streak

    def _showing(self, statistics: Summary) -> dict[str, bool]:
        not_finite = [_mean(statistics, f"Gradients/{network}/not_finite") for network in "GD"]
        skipped = [_mean(statistics, f"Gradients/{network}/skipped") for network in "GD"]
        real, fake = statistics["Loss/scores/real"], statistics["Loss/scores/fake"]
        has_won = self._no_loss_is_a_win and _mean(statistics, "Loss/D/loss") < _NO_LOSS
        is_uniform = _mean(statistics, "Progress/diversity", 1) < _COLLAPSED
        rate = self._settings.glr * self._settings.rate_factor(round(1000 * _mean(statistics, "Progress/kimg")))
        shift = _mean(statistics, "Progress/shifting_difference", math.inf)
        return {
            "any": True,
            "gradients": max(not_finite) > 0.5,
            "no step": any(spoilt + dropped > 0.5 for spoilt, dropped in zip(not_finite, skipped, strict=True)),
            "logits": _largest_logit(statistics) > self._logit_bound,
            "wild": max(real["std"], fake["std"]) > _WILD,
            "won": has_won,
            "starved": has_won and abs(_mean(statistics, "Loss/G/loss")) < _NO_LOSS,
            "flat": all(spread < _FLAT for spread in (real["std"], fake["std"], abs(real["mean"] - fake["mean"]))),
            "collapse": is_uniform and self.has_been_varied,
            "frozen": rate >= _LEAST_RATE and shift < _FROZEN * rate,
            "uniform": is_uniform,
            "p": self._settings.aug == "ada" and _mean(statistics, "Progress/augment") >= 0.99,
        }

    def hint_at_divergence(self) -> bool:
        return any(sign in self.streaks for sign in _DIVERGENCE_PATIENCE)

    def are_calm(self) -> bool:
        return not any(sign in self.streaks for sign in (*_DIVERGENCE_PATIENCE, *_RULES, "wild"))

    def divergence(self, statistics: Summary, has_ended: bool) -> str | None:
        """Return the symptom, if the run has diverged."""
        if _has_lasted(self.streaks.get("gradients", []), _DIVERGENCE_PATIENCE["gradients"]):
            return _NOT_FINITE
        if _has_lasted(self.streaks.get("logits", []), _DIVERGENCE_PATIENCE["logits"]):
            return f"D's logits stay near {_largest_logit(statistics):.3g}"
        # A run may be too short to try anyone's patience, and still mostly not have trained.
        if has_ended and 2 * sum(self.streaks.get("no step", [])) > sum(self.streaks["any"]):
            return _NOT_FINITE
        return None

    def failure(self) -> tuple[Kind, str] | None:
        """Return the kind and the symptom of any other failure that has lasted."""
        for sign, rule in _RULES.items():
            if _has_lasted(self.streaks.get(sign, []), rule.patience):
                return rule.kind, rule.symptom
        return None

    def warnings(self, statistics: Summary) -> list[str]:
        """Return what is worth saying of this tick, though it is no failure."""
        lines = []
        for network in "GD":
            steps = statistics.get(f"Gradients/{network}/not_finite")
            if steps and steps["mean"]:
                spoilt = round(steps["mean"] * steps["num"])
                lines.append(f"{spoilt} of {network}'s {steps['num']} steps had gradients that were not finite.")
        if len(self.streaks.get("p", [])) == _STUCK_TICKS:
            lines.append(
                "ADA's p is stuck at its limit: D overfits despite it. Try more data, --mirror=1 or a higher --gamma."
            )
        return lines


def frechet_curve(run_dir: Path) -> dict[int, float]:
    """Return the run's first Fréchet distance by image count, as far as it was measured in the latest way.

    The other metrics are near zero, or are no measure of quality, so a ratio of them says nothing.
    """
    own = own_records(read_metric_records(run_dir))
    records = [one for one in own if one["metric"].startswith(("fid", "fd_")) and one.get("kimg")]
    if not records:
        return {}
    latest = next(one for one in records if one["kimg"] == records[-1]["kimg"])
    alike = [one for one in records if (one["metric"], method_of(one)) == (latest["metric"], method_of(latest))]
    return {round(1000 * one["kimg"]): headline(one["results"])[1] for one in alike}


def decline(curve: dict[int, float]) -> str | None:
    """Return the symptom, if with its latest score the curve has just turned clearly worse than its best."""
    if not curve:
        return None
    best_at = min(curve, key=curve.__getitem__)
    scores = list(curve.values())
    is_worse = [score > _WORSE * curve[best_at] for score in scores]
    if is_worse[-_WORSE_SCORES - 1 :] != [False] + [True] * _WORSE_SCORES:
        return None
    latest = " and ".join(map(format_score, scores[-_WORSE_SCORES:]))
    return f"it has scored {latest}, after {format_score(curve[best_at])} at {best_at / 1000:g} kimg"
