"""bias_act, y = clip(gain·act(x + bias), ±clamp): the reference, and the kernel with its derivatives."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .library import DTYPE_CODES, BiasAct, Library, layout_of

RAMP = 0  # two straight lines; the curves are numbered as in csrc/bias_act.h
_MANY_PLANES = 2048


class Activation(NamedTuple):
    curve: int
    default_gain: float = 1.0
    slope: float = 0.0  # of a ramp, below zero
    smooth: Callable[[Tensor], Tensor] | None = None


ACTIVATIONS = {
    "linear": Activation(RAMP, slope=1.0),
    "relu": Activation(RAMP, math.sqrt(2)),
    "lrelu": Activation(RAMP, math.sqrt(2), slope=0.2),
    "tanh": Activation(1, smooth=torch.tanh),
    "sigmoid": Activation(2, smooth=torch.sigmoid),
    "elu": Activation(3, smooth=F.elu),
    "selu": Activation(4, smooth=F.selu),
    "softplus": Activation(5, smooth=F.softplus),
    "swish": Activation(6, math.sqrt(2), smooth=F.silu),
}


class Spec(NamedTuple):
    activation: Activation
    dim: int
    gain: float
    clamp: float

    @property
    def is_affine(self) -> bool:
        return self.activation.slope == 1 and math.isinf(self.clamp)

    @property
    def has_kernel(self) -> bool:
        """The kernel reads a ramp's slope off the sign of its output, which must be the input's."""
        return self.activation.curve != RAMP or (self.gain > 0 and self.activation.slope >= 0)


def make_spec(
    x: Tensor,
    bias: Tensor | None,
    dim: int,
    act: str,
    alpha: float | None,
    gain: float | None,
    clamp: float | None,
) -> Spec:
    if act not in ACTIVATIONS:
        raise ValueError(f"unknown activation {act!r}; choose from {', '.join(ACTIVATIONS)}")
    if bias is not None and (bias.shape != (x.shape[dim],) or bias.device != x.device):
        raise ValueError(f"the bias must be {x.shape[dim]} numbers on {x.device}")
    if clamp is not None and clamp < 0:
        raise ValueError("clamp must not be negative")
    activation = ACTIVATIONS[act]
    if act == "lrelu" and alpha is not None:
        activation = activation._replace(slope=alpha)
    gain = activation.default_gain if gain is None else gain
    return Spec(activation, dim % max(x.ndim, 1), gain, math.inf if clamp is None else clamp)


def _along(bias: Tensor, x: Tensor, dim: int) -> Tensor:
    return bias.to(x.dtype).reshape(-1, *[1] * (x.ndim - dim - 1))


def reference(x: Tensor, bias: Tensor | None, spec: Spec) -> Tensor:
    if bias is not None:
        x = x + _along(bias, x, spec.dim)
    if spec.activation.smooth:
        x = spec.activation.smooth(x)
    elif spec.activation.slope != 1:
        x = F.leaky_relu(x, spec.activation.slope)
    if spec.gain != 1:
        x = x * spec.gain
    return x if math.isinf(spec.clamp) else x.clamp(-spec.clamp, spec.clamp)


def native(library: Library, x: Tensor, bias: Tensor | None, spec: Spec) -> Tensor:
    x = x.contiguous(memory_format=layout_of(x))
    return _Value.apply(x, None if bias is None else bias.float().contiguous(), spec, library)


def _launch(library: Library, spec: Spec, order: int, x: Tensor, bias: Tensor | None, grad: Tensor | None) -> Tensor:
    out = torch.empty_like(x)
    op = BiasAct(x.data_ptr(), None, None, out.data_ptr(), x.numel(), 1, x.numel())
    op.dtype, op.curve, op.order = DTYPE_CODES[x.dtype], spec.activation.curve, order
    op.slope, op.gain, op.clamp = spec.activation.slope, spec.gain, spec.clamp
    if bias is not None:
        op.bias = bias.data_ptr()
        if bias.numel() > 1:  # the stride of a one-element axis means nothing
            op.channels, op.inner = bias.numel(), x.stride(spec.dim)
    if grad is not None:
        grad = grad.contiguous(memory_format=layout_of(x))
        op.grad = grad.data_ptr()
    library.run("bias_act", op, x.device)
    return out


def _has_many_planes_on_cuda(x: Tensor) -> bool:
    """Summing each plane first then keeps more of the card busy, and is up to 3.5 times as fast."""
    return x.is_cuda and layout_of(x) == torch.channels_last and x.shape[0] * x.shape[1] >= _MANY_PLANES


def _bias_gradient(grad_x: Tensor, dim: int) -> Tensor:
    if _has_many_planes_on_cuda(grad_x) and dim == 1:
        return grad_x.sum((2, 3), dtype=torch.float32).sum(0)
    others = [axis for axis in range(grad_x.ndim) if axis != dim]
    # A CPU sums bfloat16 in float32 anyway, and if told to would first copy the whole tensor.
    wide = None if grad_x.is_cpu and grad_x.dtype == torch.bfloat16 else torch.float32
    return (grad_x.sum(others, dtype=wide) if others else grad_x).float()


class _Value(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor | None, spec: Spec, library: Library) -> Tensor:
        y = _launch(library, spec, 0, x, bias, None)
        ctx.spec, ctx.library = spec, library
        if not spec.is_affine:  # which leaves such an output free to be changed in place
            ctx.save_for_backward(*((y, None) if spec.activation.curve == RAMP else (x, bias)))
        return y

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.spec.is_affine:
            grad_x = grad_y * ctx.spec.gain
        else:
            point, bias = ctx.saved_tensors
            if ctx.spec.activation.curve == RAMP:
                point = point.detach()  # no curvature, so a second derivative has no reason to go back there
            grad_x = _Derivative.apply(grad_y, point, bias, 1, ctx.spec, ctx.library)
        return grad_x, _bias_gradient(grad_x, ctx.spec.dim) if ctx.needs_input_grad[1] else None, None, None


class _Derivative(torch.autograd.Function):
    """`grad` times the derivative of the given order at `point`."""

    @staticmethod
    def forward(
        ctx: Any, grad: Tensor, point: Tensor, bias: Tensor | None, order: int, spec: Spec, library: Library
    ) -> Tensor:
        if order > 2:
            raise NotImplementedError("the bias_act kernel has no third derivative")
        ctx.order, ctx.spec, ctx.library = order, spec, library
        ctx.save_for_backward(None if spec.activation.curve == RAMP else grad, point, bias)
        return _launch(library, spec, order, point, bias, grad)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        grad, point, bias = ctx.saved_tensors
        by_grad = by_point = by_bias = None
        if ctx.needs_input_grad[0]:
            by_grad = _Derivative.apply(outer, point, bias, ctx.order, ctx.spec, ctx.library)
        if ctx.needs_input_grad[1] or ctx.needs_input_grad[2]:
            by_point = _Derivative.apply(outer * grad, point, bias, ctx.order + 1, ctx.spec, ctx.library)
            by_bias = _bias_gradient(by_point, ctx.spec.dim) if ctx.needs_input_grad[2] else None
        return by_grad, by_point, by_bias, None, None, None
