"""What a training loop tells a controller, and what a controller may do about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

# Scalars by the name under which they are logged.
Terms = dict[str, Tensor]
Score = Callable[[Tensor, Tensor], Tensor]  # from samples and their labels to D's logits
Loss = Callable[[Tensor, Tensor], Tensor]  # from real and fake logits to D's loss for each


def _no_samples() -> Tensor:
    return torch.empty(0)


def _not_given(first: Tensor, second: Tensor) -> Tensor:
    raise ValueError("this controller needs a DiscriminatorPass with its `score` and `loss`")


@dataclass(frozen=True)
class DiscriminatorPass:
    """One pass of D's main phase. A batch may be made of several. BMC needs only the logits."""

    real_logits: Tensor
    fake_logits: Tensor
    reals: Tensor = field(default_factory=_no_samples)  # before augmentation
    fakes: Tensor = field(default_factory=_no_samples)
    real_labels: Tensor = field(default_factory=_no_samples)
    fake_labels: Tensor = field(default_factory=_no_samples)
    score: Score = _not_given
    loss: Loss = _not_given
    first: int = 0  # where the pass starts in the batch
    rng: torch.Generator | None = None  # on the samples' device, for draws that a CUDA graph can repeat


class Controller(nn.Module):
    """Every hook does nothing until it is overridden. Random draws come from `rng`, which is on the CPU."""

    # The phases whose terms a CUDA graph may repeat. Those terms read nothing from the host, read only tensors
    # that stay in place, and change nothing but the values in such tensors.
    replayable_in: tuple[str, ...] = ()
    draws_alike = True  # whether `rng` gives the same numbers in every process

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self.rng = torch.Generator().manual_seed(seed)

    def begin_iteration(self) -> None:
        """Prepare for an iteration, before any of its phases."""

    def discriminator_terms(self, seen: DiscriminatorPass) -> Terms:
        """Return scalars to add to D's loss in this pass."""
        return {}

    def generator_terms(self, fake_logits: Tensor, first: int = 0) -> Terms:
        """Return scalars to add to G's loss in the pass that starts at sample `first` of the batch."""
        return {}

    def after_discriminator_step(self, output_layer: nn.Module) -> Terms:
        """Change D, if at all, and return scalars that are only logged."""
        return {}

    def forget_passes(self) -> None:
        """Prepare to be shown the same passes again, as happens while a CUDA graph is recorded and checked."""

    def checkpoint(self) -> Callable[[], None]:
        """Return a function that undoes what one run of a phase will do to the controller, or a part of a run.

        The trainer itself brings back a plug-in's buffers.
        """
        return self.forget_passes

    def load_shares(self, states: Sequence[dict[str, Any]], rank: int, count: int) -> None:
        """Take up the work as process `rank` of `count`, from the state dicts of another number of processes."""
        self.load_state_dict(states[0])

    def get_extra_state(self) -> dict[str, Any]:
        return {"rng": self.rng.get_state()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.rng.set_state(state["rng"].clone())
