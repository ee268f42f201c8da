"""styled_act, all that lies between two modulated convolutions: the reference, and the kernel with its derivatives.

y = clip(gain·act(scale·x + strength·noise + bias), ±clamp), given out once or twice, each time multiplied by the styles
of the layer that will read it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import activation
from .activation import Spec
from .library import DTYPE_CODES, Library, StyledAct, layout_of

MAX_BRANCHES = 2
_BIAS, _STRENGTH, _STYLES = 1, 2, 3  # places among the terms, as in csrc/styled_act.h
_ELEMENTS_PER_CPU_CHUNK = 2**16
_LANES_THAT_FILL_A_GPU = 2**19

Optionals = Sequence[Tensor | None]


class Terms(NamedTuple):
    scale: Tensor | None = None  # [N, C]
    bias: Tensor | None = None  # [C]
    strength: Tensor | None = None  # one number, given together with the noise
    noise: Tensor | None = None  # [H, W] or [N, 1, H, W]


def check_arguments(x: Tensor, terms: Terms, styles: Optionals) -> None:
    if x.ndim != 4 or not 1 <= len(styles) <= MAX_BRANCHES:
        raise ValueError("styled_act takes NCHW features, and gives them to one reader or two")
    if (terms.strength is None) != (terms.noise is None):
        raise ValueError("noise and its strength go together")
    if any(part is not None and part.device != x.device for part in (*terms, *styles)):
        raise ValueError(f"styled_act needs all its tensors on {x.device}")


def has_kernel(x: Tensor, terms: Terms, styles: Optionals, spec: Spec) -> bool:
    """The kernel knows only ramps, broadcasts only the noise, and has no gradient for it, which a projector needs."""
    batch, channels, height, width = x.shape
    if spec.activation.curve != activation.RAMP:
        return False
    if any(factors is not None and factors.shape != (batch, channels) for factors in (terms.scale, *styles)):
        return False
    if terms.noise is None or terms.strength is None:
        return True
    fits = terms.noise.shape in ((height, width), (batch, 1, height, width)) and terms.strength.ndim == 0
    return fits and not (terms.noise.requires_grad and torch.is_grad_enabled())


def _times(x: Tensor, factors: Tensor | None) -> Tensor:
    return x if factors is None else x * factors.to(x.dtype)[:, :, None, None]


def reference(
    x: Tensor,
    terms: Terms,
    styles: Optionals,
    spec: Spec,
    bias_act: Callable[[Tensor, Tensor | None, Spec], Tensor] = activation.reference,
) -> tuple[Tensor, ...]:
    x = _times(x, terms.scale)
    if terms.noise is not None and terms.strength is not None:
        x = x + (terms.strength * terms.noise).to(x.dtype)
    if terms.bias is not None or not spec.is_affine or spec.gain != 1:
        x = bias_act(x, terms.bias, spec)
    return tuple(_times(x, factors) for factors in styles)


class _Setting(NamedTuple):
    library: Library
    spec: Spec
    branches: int


def native(library: Library, x: Tensor, terms: Terms, styles: Optionals, spec: Spec) -> tuple[Tensor, ...]:
    scale, bias, strength, noise, *styles = (_plain_floats(part) for part in (*terms, *styles))
    x = x.contiguous(memory_format=layout_of(x))
    return _Value.apply(_Setting(library, spec, len(styles)), noise, x, scale, bias, strength, *styles)


def _plain_floats(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.float().contiguous()


def _chunks(x: Tensor, pixels: int, lanes: int) -> int:
    """Return among how many workers a plane is shared. The sums' bits depend on it, so it ignores the thread count."""
    if x.is_cpu:
        return -(-pixels // max(1, _ELEMENTS_PER_CPU_CHUNK // lanes))
    # Longer chunks leave fewer sums to write, and shorter ones keep more of the card busy.
    return -(-pixels // min(max(x.numel() // _LANES_THAT_FILL_A_GPU, 16), 64))


def _launch(
    setting: _Setting,
    order: int,
    noise: Tensor | None,
    inputs: Sequence[Tensor],
    terms: Optionals,
    probes: Optionals = (),
    wanted: Sequence[bool] = (),
) -> tuple[list[Tensor], list[Tensor | None]]:
    """Return the outputs that csrc/styled_act.h lists, and for each wanted term its [N, C] sums."""
    x, spec = inputs[0], setting.spec
    batch, channels, height, width = x.shape
    layout, pixels = layout_of(x), height * width
    planes, lanes = (batch, channels) if layout == torch.channels_last else (batch * channels, 1)
    inputs = [tensor.contiguous(memory_format=layout) for tensor in inputs]
    probes = [_plain_floats(probe) for probe in probes]
    outputs = [torch.empty_like(x) for _ in range((setting.branches, 1, 1 + setting.branches)[order])]
    op = StyledAct(planes=planes, pixels=pixels, lanes=lanes, channels=channels, chunks=_chunks(x, pixels, lanes))
    op.dtype, op.order, op.branches = DTYPE_CODES[x.dtype], order, setting.branches
    op.slope, op.gain, op.clamp = spec.activation.slope, spec.gain, spec.clamp
    if noise is not None:
        op.noise, op.noise_stride = noise.data_ptr(), pixels if noise.ndim == 4 else 0
    for field, tensors in ((op.inputs, inputs), (op.outputs, outputs), (op.terms, terms), (op.probes, probes)):
        for place, tensor in enumerate(tensors):
            if tensor is not None:
                field[place] = tensor.data_ptr()
    places = [place for place, is_wanted in enumerate(wanted) if is_wanted]
    sums: list[Tensor | None] = [None] * len(terms)
    if places:
        by_chunk = x.new_empty((len(places), planes, op.chunks, lanes), dtype=torch.float32)
        for place, part in zip(places, by_chunk.unbind(), strict=True):
            op.sums[place] = part.data_ptr()
    setting.library.run("styled_act", op, x.device)
    if places:
        totals = by_chunk.sum(2) if op.chunks > 1 else by_chunk
        for place, part in zip(places, totals.view(-1, batch, channels).unbind(), strict=True):
            sums[place] = part
    return outputs, sums


def _term_gradients(sums: Optionals) -> list[Tensor | None]:
    """The samples share the bias, and the channels share the strength too."""
    gradients = list(sums)
    for place, axes in ((_BIAS, (0,)), (_STRENGTH, (0, 1))):
        if (part := sums[place]) is not None:
            gradients[place] = part.sum(axes)
    return gradients


class _Value(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, setting: _Setting, noise: Tensor | None, x: Tensor, *terms: Any) -> tuple[Tensor, ...]:
        ctx.setting = setting
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(noise, x, *terms)
        return tuple(_launch(setting, 0, noise, [x], terms)[0])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        noise, x, *terms = ctx.saved_tensors
        gradients: list[Tensor | None] = [None] * len(terms)
        live = [branch for branch, grad in enumerate(grads) if grad is not None]  # nothing may have read the other
        if not live:
            return None, None, None, *gradients
        places = [*range(_STYLES), *(_STYLES + branch for branch in live)]
        wanted = [ctx.needs_input_grad[3 + place] for place in places]
        operands = [x, *(grads[branch] for branch in live), *(terms[place] for place in places)]
        by_x, *sums = _Gradient.apply(ctx.setting._replace(branches=len(live)), wanted, noise, *operands)
        for place, gradient in zip(places, _term_gradients(sums), strict=True):
            gradients[place] = gradient
        return None, None, by_x, *gradients


class _Gradient(torch.autograd.Function):
    """From x, each branch's gradient and the terms, to x's gradient and the terms' sums."""

    @staticmethod
    def forward(
        ctx: Any, setting: _Setting, wanted: list[bool], noise: Tensor | None, *operands: Any
    ) -> tuple[Tensor | None, ...]:
        ctx.setting = setting
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(noise, *operands)
        inputs, terms = operands[: 1 + setting.branches], operands[1 + setting.branches :]
        outputs, sums = _launch(setting, 1, noise, inputs, terms, wanted=wanted)
        return *outputs, *sums

    @staticmethod
    def backward(ctx: Any, probe: Tensor | None, *probes: Tensor | None) -> tuple[Tensor | None, ...]:
        noise, *operands = ctx.saved_tensors
        count = 1 + ctx.setting.branches
        probe = torch.zeros_like(operands[0]) if probe is None else probe
        inputs, terms, wanted = [*operands[:count], probe], operands[count:], ctx.needs_input_grad[3 + count :]
        results = _SecondGradient.apply(ctx.setting, wanted, noise, *inputs, *terms, *probes)
        return None, None, None, *results[:count], *_term_gradients(results[count:])


class _SecondGradient(torch.autograd.Function):
    """A node of its own, so that a third derivative is an error, and not silently zero."""

    @staticmethod
    def forward(
        ctx: Any, setting: _Setting, wanted: Sequence[bool], noise: Tensor | None, *operands: Any
    ) -> tuple[Tensor | None, ...]:
        inputs, rest = operands[: 2 + setting.branches], operands[2 + setting.branches :]
        outputs, sums = _launch(setting, 2, noise, inputs, rest[: len(wanted)], rest[len(wanted) :], wanted)
        return *outputs, *sums

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> None:
        raise NotImplementedError('the styled_act kernel has no third derivative: call ops.set_backend("reference")')
