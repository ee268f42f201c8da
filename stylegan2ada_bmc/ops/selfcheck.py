"""Compares freshly loaded kernels with the reference, on the device that will run them."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from . import activation, resample, styled_activation
from .build import KernelError
from .library import Library
from .warp_check import check_warp

_TOLERANCES = {torch.float32: 1e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
# (filter shape, up, down). With their adjoints these reach each specialisation and the general kernels.
_RESAMPLINGS = (
    ((4, 4), (1, 1), (1, 1)),
    ((4, 4), (2, 2), (1, 1)),
    ((1, 12), (2, 1), (1, 1)),
    ((12, 1), (1, 2), (1, 1)),
    ((3, 5), (3, 3), (2, 2)),
)


def check_kernels(library: Library, device: torch.device) -> None:
    """Raise KernelError unless values and gradients agree in every storage type and layout."""
    draw = functools.partial(torch.randn, generator=torch.Generator().manual_seed(0), device="cpu")
    layouts = (torch.contiguous_format, torch.channels_last)
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        if library.has("warp"):
            check_warp(library, device)
        for dtype, layout, channels in itertools.product(_TOLERANCES, layouts, (3, 8)):
            # Eighths are exact in every type, and keep x + bias clear of the ramp's kink and clamp.
            x = (draw(2, channels, 8, 6) * 8).round().div(8).to(dtype).contiguous(memory_format=layout)
            bias = torch.arange(channels, dtype=torch.float32, device="cpu") / 8 - 7 / 16
            for act, clamp in (("lrelu", 1.5), ("swish", None)):
                spec = activation.make_spec(x, bias, 1, act, None, None, clamp)
                _compare("bias_act", activation.reference, activation.native, library, device, x, bias, spec)
            _check_styled_act(library, device, x, bias)
            for step in _passes(*x.shape[2:]):
                separable = draw(step.rows.taps, 1) * draw(step.columns.taps)
                for taps in (separable, draw(separable.shape)):
                    _compare("upfirdn2d", resample.reference, resample.native, library, device, x, taps, step)


def _passes(height: int, width: int) -> Iterator[resample.Pass]:
    for shape, up, down in _RESAMPLINGS:
        yield from resample.plan((height, width), shape, up, down, (3, 2, 2, 3), False, 1.5)


def _compare(
    name: str,
    reference: Callable[..., Tensor],
    native: Callable[..., Tensor],
    library: Library,
    device: torch.device,
    x: Tensor,
    operand: Tensor,
    spec: object,
) -> None:
    exact, rounded = x.double().requires_grad_(), x.to(device, copy=True).requires_grad_()
    expected, found = (
        reference(exact, operand.double(), spec),
        native(library, rounded, operand.to(device), spec),
    )
    (expected_grad,) = torch.autograd.grad(expected, exact, expected.detach())
    (found_grad,) = torch.autograd.grad(found, rounded, found.detach())
    _require_agreement(name, x.dtype, (expected, expected_grad), (found, found_grad))


def _check_styled_act(library: Library, device: torch.device, x: Tensor, bias: Tensor) -> None:
    """With both orders of gradient. The terms keep the sum on odd sixteenths, clear of the kink and the clamp."""
    batch, channels, height, width = x.shape
    draw = functools.partial(torch.randint, generator=torch.Generator().manual_seed(0), device="cpu")
    scale, *styles = draw(1, 4, (3, batch, channels)).float()
    noise, strength = draw(-4, 5, (batch, 1, height, width)) / 4, torch.tensor(0.5, device="cpu")
    spec = activation.make_spec(x, bias, 1, "lrelu", None, 0.25, 1.0)

    def derivatives(op: Callable[..., tuple[Tensor, ...]], noise: Tensor, parts: list[Tensor]) -> list[Tensor]:
        leaves = [part.detach().requires_grad_() for part in parts]
        values = op(leaves[0], styled_activation.Terms(leaves[1], leaves[2], leaves[3], noise), leaves[4:], spec)
        grads = [value.detach().requires_grad_() for value in values]
        first = torch.autograd.grad(values, leaves, grads, create_graph=True)
        second = torch.autograd.grad(first, leaves + grads, [leaf.detach() for leaf in leaves])
        return [*values, *first, *second]

    for branches in (1, 2):
        parts = [x, scale, bias, strength, *styles[:branches]]
        expected = derivatives(styled_activation.reference, noise.double(), [part.double() for part in parts])
        native = functools.partial(styled_activation.native, library)
        found = derivatives(native, noise.to(device), [part.to(device) for part in parts])
        _require_agreement("styled_act", x.dtype, expected, found)


def _require_agreement(name: str, dtype: torch.dtype, expected: Sequence[Tensor], found: Sequence[Tensor]) -> None:
    for wanted, got in zip(expected, found, strict=True):
        error = float((got.detach().cpu().double() - wanted.detach()).abs().max() / wanted.detach().abs().max())
        if not error <= _TOLERANCES[dtype]:
            raise KernelError(f"{name} differs from the reference by {error:.1e} in {dtype}")
