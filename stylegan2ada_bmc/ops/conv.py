"""Convolution whose second derivatives are ordinary convolutions too.

PyTorch's own double backward convolves with an image-sized kernel, which makes R1 and path length slow.
Here ⟨conv(x, w), y⟩ is treated as one form, linear in each of x, w and y. Convolution, its transpose and
the weight gradient are its three partial derivatives, and their derivatives are the same three again.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import winograd
from .library import layout_of
from .tracing import is_traced

_X, _W, _Y = range(3)


class _Form(NamedTuple):
    stride: tuple[int, int]
    padding: tuple[int, int]
    groups: int
    transposed: bool

    def partial(self, by: int, x: Tensor, w: Tensor, y: Tensor) -> Tensor:
        """The derivative by one slot. Of the tensor in that slot only the shape and layout matter."""
        if self == _SAME_SIZE and by != _W and winograd.is_faster(x, w):
            return winograd.convolve(x, w) if by == _Y else winograd.convolve(y, w.flip(2, 3).transpose(0, 1))
        geometry = (self.stride, self.padding, (1, 1), self.transposed, (0, 0), self.groups)
        if by == _Y:
            return torch.convolution(x, w, None, *geometry)
        return torch.ops.aten.convolution_backward(y, x, w, None, *geometry, (by == _X, by == _W, False))[by]


_SAME_SIZE = _Form(stride=(1, 1), padding=(1, 1), groups=1, transposed=False)


def conv2d(
    x: Tensor,
    weight: Tensor,
    stride: tuple[int, int] = (1, 1),
    padding: tuple[int, int] = (0, 0),
    groups: int = 1,
    transposed: bool = False,
) -> Tensor:
    """As torch's conv2d, or conv_transpose2d, without a bias. The weight takes the type and layout of `x`."""
    weight = weight.to(x.dtype, memory_format=layout_of(x))
    if is_traced(x, weight):
        convolve = torch.conv_transpose2d if transposed else torch.conv2d
        return convolve(x, weight, stride=stride, padding=padding, groups=groups)
    return _partial(_Form(stride, padding, groups, transposed), _Y, [x, weight, x])


def _partial(form: _Form, by: int, slots: list[Tensor]) -> Tensor:
    """Each operand gets a graph node of its own, so autograd skips the gradients that nobody asked for.

    Inside a penalty, which differentiates by the images alone, those are the weights'.
    """
    with torch.no_grad():
        result = form.partial(by, *slots)
    operands = [slot for slot in (_X, _W, _Y) if slot != by and slots[slot].requires_grad]
    if not (operands and torch.is_grad_enabled()):
        return result
    edges = [_Edge.apply(slots[slot], slot, by, form, slots, result.shape) for slot in operands]
    return _Join.apply([result], *edges)


class _Edge(torch.autograd.Function):
    """Carries the gradient of a partial derivative to one operand. Its value is never read."""

    @staticmethod
    def forward(
        ctx: Any, operand: Tensor, slot: int, by: int, form: _Form, slots: list[Tensor], shape: torch.Size
    ) -> Tensor:
        ctx.slot, ctx.by, ctx.form = slot, by, form
        ctx.save_for_backward(operand, slots[_X + _W + _Y - slot - by])
        return operand.new_empty_strided(shape, (0,) * len(shape))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        operand, other = ctx.saved_tensors
        slots = [other] * 3
        slots[ctx.slot], slots[ctx.by] = operand, grad
        return _partial(ctx.form, ctx.slot, slots), None, None, None, None, None


class _Join(torch.autograd.Function):
    """Gives out a finished result, and hands its gradient to each edge."""

    @staticmethod
    def forward(ctx: Any, result: list[Tensor], *edges: Tensor) -> Tensor:
        ctx.count = len(edges)
        return result[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *[grad] * ctx.count
