"""Compares the freshly loaded warp kernel with its reference, on the device that will run it."""

import torch
from torch import Tensor

from . import affine
from .build import KernelError
from .library import Library

_TOLERANCE = 2e-5
# A quarter turn, whose zeros the adjoint divides by, and a shrinking that reads every reflection and beyond.
_MAPS = (((0, -1, 0.25), (1, 0, -2)), ((1.75, 0.625, -0.375), (-0.5, 1.875, 0.75)))
_MARGINS = (8, 3, 2, 5)


def check_warp(library: Library, device: torch.device) -> None:
    """Raise KernelError unless values and gradients agree for every number of channels."""
    rng = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=rng, device="cpu")

    maps, margins = (torch.tensor(values, dtype=torch.float64, device="cpu") for values in (_MAPS, _MARGINS))
    warp = affine.Warp(maps, margins, draw(affine.TAPS).double())
    for channels in affine.KERNEL_CHANNELS:
        images = draw(len(maps), channels, 6, 9)
        exact, rounded = images.double().requires_grad_(), images.to(device, copy=True).requires_grad_()
        expected, found = affine.reference(exact, warp), affine.native(library, rounded, warp)
        cotangent = draw(*expected.shape)
        (expected_grad,) = torch.autograd.grad(expected, exact, cotangent.double())
        (found_grad,) = torch.autograd.grad(found, rounded, cotangent.to(device))
        for wanted, got in ((expected.detach(), found.detach()), (expected_grad, found_grad)):
            error = float((got.cpu().double() - wanted).abs().max() / wanted.abs().max())
            if not error <= _TOLERANCE:
                raise KernelError(f"warp differs from the reference by {error:.1e} with {channels} channels")
