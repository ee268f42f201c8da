"""Negative momentum with weight decay (Xu et al., Eq. 21): PD control of D's weights."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from .base import Controller, Terms


class NegativeMomentum(Controller):
    """W ← W + step + λ₁·(W − previous W) − λ₂·W, with λ₁ = −momentum and λ₂ = decay."""

    before: Tensor
    replayable_in = ("Gmain", "Dmain")

    def __init__(self, momentum: float, decay: float, weights: Iterable[Tensor]) -> None:
        super().__init__(seed=0)
        self.momentum, self.decay, self._weights = momentum, decay, list(weights)
        self.register_buffer("before", self._flat())
        self._correction = torch.zeros(())

    def _flat(self) -> Tensor:
        return torch.cat([weight.detach().flatten() for weight in self._weights])

    def begin_iteration(self) -> None:
        now = self._flat()
        self._correction = -self.momentum * (now - self.before) - self.decay * now
        self.before.copy_(now)

    @torch.no_grad()
    def after_discriminator_step(self, output_layer: nn.Module) -> Terms:
        for weight, part in zip(self._weights, self._correction.split([w.numel() for w in self._weights]), strict=True):
            weight += part.view_as(weight)
        return {"Momentum/correction": self._correction.square().mean().sqrt()}
