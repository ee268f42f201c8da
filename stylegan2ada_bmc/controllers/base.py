"""What a training loop tells a controller, and what a controller may do about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

# Scalars by the name under which they are logged.
Terms = dict[str, Tensor]


@dataclass(frozen=True)
class DiscriminatorPass:
    """One pass of D's main phase. A batch may be made of several. BMC needs only the logits."""

    real_logits: Tensor
    fake_logits: Tensor
    reals: Any = None  # the samples, before augmentation
    fakes: Any = None
    real_labels: Any = None
    fake_labels: Any = None
    score: Any = None  # a function from other samples and their labels to D's logits
    loss: Any = None  # a function from real and fake logits to D's loss
    first: int = 0  # where the pass starts in the batch


class Controller(nn.Module):
    """Every hook does nothing until it is overridden. Random draws come from `rng`, which is on the CPU."""

    # The phases whose terms a CUDA graph may repeat. Those terms read nothing from the host, read only tensors
    # that stay in place, and change nothing but which objects the controller's attributes name.
    replayable_in: tuple[str, ...] = ()

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.rng = torch.Generator().manual_seed(seed)

    def begin_iteration(self) -> None:
        """Called once before the phases of each iteration."""

    def discriminator_terms(self, seen: DiscriminatorPass) -> Terms:
        """Scalars to add to D's loss in this pass."""
        return {}

    def generator_terms(self, fake_logits: Tensor, first: int = 0) -> Terms:
        """Scalars to add to G's loss in the pass that starts at sample `first` of the batch."""
        return {}

    def after_discriminator_step(self, output_layer: nn.Module) -> Terms:
        """May change D. The scalars returned are only logged."""
        return {}

    def load_shares(self, states: Sequence[dict[str, Any]], rank: int, count: int) -> None:
        """Take up the work as process `rank` of `count`, from the state dicts of another number of processes."""
        self.load_state_dict(states[0])

    def get_extra_state(self) -> dict[str, Any]:
        return {"rng": self.rng.get_state()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.rng.set_state(state["rng"].clone())
