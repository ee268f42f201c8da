"""Keeps a phase's float16 gradients within float16's range. docs/precision.md has the measurements behind it."""

import torch
from torch import Tensor, nn

# The weight of one sample's loss in `backward`. All are powers of 4, so that their roots are powers of two.
_USUAL = {"Gmain": 4.0**4, "Dmain": 4.0**4, "Greg": 4.0**2, "Dreg": 4.0**6}
_SMALLEST = 4.0**-3  # below any that NVIDIA's presets have
_STEPS_BEFORE_RISING = 500


class LossScale(nn.Module):
    """After an overflow the weight falls, and later it climbs back. Nothing here is read on the host."""

    weight: Tensor
    steps_since_change: Tensor

    def __init__(self, phase: str) -> None:
        super().__init__()
        self.usual = _USUAL[phase]
        self.register_buffer("weight", torch.tensor(self.usual))
        self.register_buffer("steps_since_change", torch.zeros((), dtype=torch.int32))

    def inner(self) -> Tensor:
        """Return the factor for a penalty's inner gradient. It and the outer one each get half of the range gained."""
        return self.weight.sqrt()

    def excuse(self, not_finite: Tensor) -> Tensor:
        """Adapt to a step's outcome, 1 or 0. Return 1 if the weight may be to blame, and the step is to be skipped."""
        skipped = not_finite * (self.weight > _SMALLEST)
        torch._amp_update_scale_(self.weight, self.steps_since_change, not_finite, 4, 1 / 4, _STEPS_BEFORE_RISING)
        self.weight.clamp_(_SMALLEST, self.usual)
        return skipped
