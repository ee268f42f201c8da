"""The PD controller of Xu et al. (Eq. 19): D also descends the change of its loss since the last batch."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .base import Controller, DiscriminatorPass, Terms


class Derivative(Controller):
    """D's loss += d·(loss on this batch − loss on the previous batch), both under today's D."""

    replayable_in = ("Gmain",)

    def __init__(self, gain: float) -> None:
        super().__init__(seed=0)
        self.gain = gain
        self._previous: dict[str, list[Tensor]] = {}  # by where the pass starts in the batch

    def discriminator_terms(self, seen: DiscriminatorPass) -> Terms:
        previous = self._previous.get(str(seen.first))
        self._previous[str(seen.first)] = [
            part.detach() for part in (seen.reals, seen.real_labels, seen.fakes, seen.fake_labels)
        ]
        if previous is None or len(previous[0]) != len(seen.reals):
            return {}
        reals, real_labels, fakes, fake_labels = (part.to(seen.reals.device) for part in previous)
        before = seen.loss(seen.score(reals, real_labels), seen.score(fakes, fake_labels)).mean()
        return {"Loss/D/pd": self.gain * (seen.loss(seen.real_logits, seen.fake_logits).mean() - before)}

    def load_shares(self, states: Sequence[dict[str, Any]], rank: int, count: int) -> None:
        """Take nothing: the passes are cut differently now, so one iteration goes without the term."""

    def get_extra_state(self) -> dict[str, Any]:
        return {"previous": self._previous}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._previous = dict(state["previous"])
