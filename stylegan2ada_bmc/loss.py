"""The objectives and penalties, one value per logit or sample, all to be minimised.

`real` is D(x) and `fake` is D(G(z)): raw logits, after augmentation. The controllers' terms are in
controllers/.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import relu, softplus


class Objective(NamedTuple):
    discriminator: Callable[[Tensor, Tensor], Tensor]
    generator: Callable[[Tensor, Tensor], Tensor]
    relativistic: bool = False  # whether G's loss reads the real logits
    shift_invariant: bool = False  # whether adding a constant to D changes nothing
    name: str = ""  # by which a run knows a caller's own objective


# softplus(−t) is −log σ(t). Every game has its equilibrium at D = 0, which is where the controllers pull.
OBJECTIVES = {
    "logistic": Objective(
        discriminator=lambda real, fake: softplus(-real) + softplus(fake),
        generator=lambda real, fake: softplus(-fake),
    ),
    "minimax": Objective(
        discriminator=lambda real, fake: softplus(-real) + softplus(fake),
        generator=lambda real, fake: -softplus(fake),
    ),
    "wgan": Objective(
        discriminator=lambda real, fake: fake - real,
        generator=lambda real, fake: -fake,
        shift_invariant=True,
    ),
    "hinge": Objective(
        discriminator=lambda real, fake: relu(1 - real) + relu(1 + fake),
        generator=lambda real, fake: -fake,
    ),
    "lsgan": Objective(
        discriminator=lambda real, fake: ((real - 1) ** 2 + (fake + 1) ** 2) / 2,
        generator=lambda real, fake: (fake - 1) ** 2 / 2,
    ),
    "relativistic": Objective(
        discriminator=lambda real, fake: softplus(fake - real),
        generator=lambda real, fake: softplus(real - fake),
        relativistic=True,
        shift_invariant=True,
    ),
}


def gradient(outputs: Tensor, inputs: Tensor, scale: Tensor | None = None) -> Tensor:
    """∇ Σ outputs by the inputs, itself differentiable. On its way through the network it is `scale` times as large."""
    found = torch.autograd.grad(outputs.sum(), inputs, scale, create_graph=True)[0]
    return found if scale is None else found / scale


def squared_gradient(logits: Tensor, x: Tensor, scale: Tensor | None = None) -> Tensor:
    """‖∇ₓ D(x)‖²: R1 on reals, R2 on fakes (Mescheder et al., 2018). D(x) is the mean of x's patch logits."""
    return gradient(logits.mean(1), x, scale).square().flatten(1).sum(1)


def gradient_penalty(logits: Tensor, x: Tensor, scale: Tensor | None = None) -> Tensor:
    """(‖∇ₓ D(x)‖ − 1)², for x between a real and a fake (Gulrajani et al., 2017)."""
    return (gradient(logits.mean(1), x, scale).flatten(1).norm(dim=1) - 1) ** 2


def path_length(images: Tensor, w: Tensor, y: Tensor, scale: Tensor | None = None) -> Tensor:
    """ℓ = ‖∇w ⟨G(w), y⟩‖ for y ~ N(0, I), per pixel and per row of w  (Karras et al., 2020)."""
    pixels = images.shape[2] * images.shape[3]
    return gradient(images * y / pixels**0.5, w, scale).square().sum(2).mean(1).sqrt()


class PathLengthPenalty(nn.Module):
    """(ℓ − a)², where a is the running mean of ℓ."""

    a: Tensor

    def __init__(self, decay: float = 0.01) -> None:
        super().__init__()
        self.decay = decay
        self.register_buffer("a", torch.zeros(()))

    def forward(self, length: Tensor) -> Tensor:
        # The gradient flows through the new a as well. It does upstream, and published results include it.
        a = (1 - self.decay) * self.a + self.decay * length.mean()
        self.a.copy_(a.detach().where(a.isfinite(), self.a))  # one overflow would otherwise spoil it for good
        return (length - a).square()
