"""A convolution's weight as the convolution takes it: scaled, cast and laid out in one pass, and squared."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .library import layout_of
from .tracing import is_traced


class _Recipe(NamedTuple):
    dtype: torch.dtype
    layout: torch.memory_format
    gain: float
    demodulated: bool
    transposed: bool


class _Prepared(NamedTuple):
    kernel: Tensor
    energy: Tensor | None
    factor: Tensor | float  # by which the weight was multiplied


@dataclass
class _Kept:
    weight: Tensor  # held, so that no other tensor can take its id
    version: int = -1
    forms: dict[_Recipe, _Prepared] = field(default_factory=dict)


_kept: ContextVar[dict[int, _Kept] | None] = ContextVar("kept weights", default=None)


@contextmanager
def reusing_weights(*networks: nn.Module) -> Iterator[None]:
    """Prepare each of these networks' weights only once within the block. Their gradients are as without it.

    Nothing outlives the block, so a CUDA graph that holds all of it prepares them again in each replay.
    A weight that is changed in place is prepared again, unless that was hidden from autograd, as by `.data`.
    """
    tensors = [tensor for network in networks for tensor in (*network.parameters(), *network.buffers())]
    token = _kept.set({id(tensor): _Kept(tensor) for tensor in tensors})
    try:
        yield
    finally:
        _kept.reset(token)


def scaled_weight(weight: Tensor, x: Tensor, gain: float = 1.0) -> Tensor:
    """Return gain·weight, in the type and layout of `x`."""
    if is_traced(x, weight):
        return weight if gain == 1 else weight * gain
    return _prepared(weight, _Recipe(x.dtype, layout_of(x), gain, demodulated=False, transposed=False))[0]


def demodulated_weight(weight: Tensor, x: Tensor, transposed: bool) -> tuple[Tensor, Tensor]:
    """Return the weight for `x`, at a scale that demodulation will undo, and its [out, in] sums of squares."""
    if is_traced(x, weight):
        if x.dtype == torch.float16:
            weight = weight * _into_float16s_range(weight)
        return weight, weight.square().sum((2, 3))
    return _prepared(weight, _Recipe(x.dtype, layout_of(x), 1.0, demodulated=True, transposed=transposed))


def _into_float16s_range(weight: Tensor) -> Tensor:
    """The result of the layer does not depend on this factor, so it needs no gradient."""
    largest = torch.linalg.vector_norm(weight.detach(), math.inf, (1, 2, 3), keepdim=True)
    return (largest * math.prod(weight.shape[1:]) ** 0.5).reciprocal()


def _prepared(weight: Tensor, recipe: _Recipe) -> tuple[Tensor, Any]:
    kept = (_kept.get() or {}).get(id(weight))
    if kept is None:
        prepared = _prepare(weight.detach(), recipe)
    else:
        if kept.version != weight._version:
            kept.version, kept.forms = weight._version, {}
        if recipe not in kept.forms:
            kept.forms[recipe] = _prepare(weight.detach(), recipe)
        prepared = kept.forms[recipe]
    if weight.requires_grad and torch.is_grad_enabled():
        return _Attach.apply(weight, prepared)
    return prepared.kernel, prepared.energy


def _prepare(weight: Tensor, recipe: _Recipe) -> _Prepared:
    factor: Tensor | float = recipe.gain
    if recipe.demodulated and recipe.dtype == torch.float16:
        factor = _into_float16s_range(weight)
    outputs, inputs, *taps = weight.shape
    shape = (inputs, outputs, *taps) if recipe.transposed else (outputs, inputs, *taps)
    kernel = torch.empty(shape, dtype=recipe.dtype, device=weight.device, memory_format=recipe.layout)
    if recipe.transposed:
        kernel = kernel.transpose(0, 1)
    if isinstance(factor, Tensor) or factor != 1:
        torch.mul(weight, factor, out=kernel)
    elif (kernel.dtype, kernel.stride()) == (weight.dtype, weight.stride()):
        kernel = weight
    else:
        kernel.copy_(weight)
    if not recipe.demodulated:
        return _Prepared(kernel, None, factor)
    lengths = torch.linalg.vector_norm(weight, dim=(2, 3))  # which, unlike a square, makes no copy of the weight
    if isinstance(factor, Tensor):
        lengths *= factor[:, :, 0, 0]
    return _Prepared(kernel, lengths.square_(), factor)


class _Attach(torch.autograd.Function):
    """Gives out what was prepared, and carries its gradients back. Each use has its own, so they add up in float32."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, prepared: _Prepared) -> tuple[Tensor, Tensor | None]:
        ctx.factor = prepared.factor
        ctx.save_for_backward(weight)
        return prepared.kernel.detach(), None if prepared.energy is None else prepared.energy.detach()

    @staticmethod
    def backward(ctx: Any, by_kernel: Tensor, by_energy: Tensor | None) -> tuple[Tensor, None]:
        (weight,), factor = ctx.saved_tensors, ctx.factor
        if isinstance(factor, Tensor):
            gradient = by_kernel * factor
        elif factor == 1:
            gradient = by_kernel
        elif by_kernel.dtype == weight.dtype:
            gradient = by_kernel * factor
        else:  # a plain number would leave the product in the narrow type
            gradient = by_kernel * weight.new_full((1,), factor)
        if by_energy is None:
            return gradient, None
        by_energy = by_energy[:, :, None, None]
        if isinstance(factor, Tensor):
            by_energy = by_energy * factor.square()
        return torch.addcmul(gradient, weight, by_energy, value=2), None
