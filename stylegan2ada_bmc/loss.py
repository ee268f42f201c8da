"""StyleGAN2's objective and penalties, one value per sample, all to be minimised.

`real` is D(x) and `fake` is D(G(z)): raw logits, after augmentation. The controllers' terms are in
controllers/.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus


def generator_loss(fake: Tensor) -> Tensor:
    """−log σ(D(G(z)))"""
    return softplus(-fake)


def discriminator_loss(real: Tensor, fake: Tensor) -> Tensor:
    """−log σ(D(x)) − log(1 − σ(D(G(z))))"""
    return softplus(-real) + softplus(fake)


def gradient(outputs: Tensor, inputs: Tensor) -> Tensor:
    """∇ Σ outputs by the inputs, itself differentiable."""
    return torch.autograd.grad(outputs.sum(), inputs, create_graph=True)[0]


def r1_penalty(real: Tensor, x: Tensor) -> Tensor:
    """‖∇ₓ D(x)‖²  (Mescheder et al., 2018). The loss is γ/2 times this."""
    return gradient(real, x).square().flatten(1).sum(1)


def path_length(images: Tensor, w: Tensor, y: Tensor) -> Tensor:
    """ℓ = ‖∇w ⟨G(w), y⟩‖ for y ~ N(0, I), per pixel and per row of w  (Karras et al., 2020)."""
    pixels = images.shape[2] * images.shape[3]
    return gradient(images * y / pixels**0.5, w).square().sum(2).mean(1).sqrt()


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
        self.a.copy_(a.detach())
        return (length - a).square()
