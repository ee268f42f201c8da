"""The PD controller of Xu et al. (Eq. 19): D also descends the change of its loss since the last batch."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from .base import Controller, DiscriminatorPass, Terms
from .kept import keep_in_place


class Derivative(Controller):
    """D's loss += d·(loss on this batch − loss on the previous batch), both under today's D."""

    replayable_in = ("Gmain", "Dmain")

    def __init__(self, gain: float) -> None:
        super().__init__(seed=0)
        self.gain = gain
        self._previous: dict[str, list[Tensor]] = {}  # by where the pass starts in the batch

    def discriminator_terms(self, seen: DiscriminatorPass) -> Terms:
        places = self._previous.get(str(seen.first))
        previous = [place.to(seen.reals.device, copy=True) for place in places or ()]
        present = seen.reals, seen.real_labels, seen.fakes, seen.fake_labels
        self._previous[str(seen.first)] = keep_in_place(places, present)
        if not previous or len(previous[0]) != len(seen.reals):
            return {}
        reals, real_labels, fakes, fake_labels = previous
        before = seen.loss(seen.score(reals, real_labels), seen.score(fakes, fake_labels)).mean()
        return {"Loss/D/pd": self.gain * (seen.loss(seen.real_logits, seen.fake_logits).mean() - before)}

    def checkpoint(self) -> Callable[[], None]:
        copies = {first: keep_in_place(None, places) for first, places in self._previous.items()}

        def undo() -> None:
            self._previous = {first: keep_in_place(self._previous[first], values) for first, values in copies.items()}

        return undo

    def load_shares(self, states: Sequence[dict[str, Any]], rank: int, count: int) -> None:
        """Take nothing: the passes are cut differently now, so one iteration goes without the term."""

    def get_extra_state(self) -> dict[str, Any]:
        return {"previous": self._previous}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._previous = {first: keep_in_place(None, values) for first, values in state["previous"].items()}
