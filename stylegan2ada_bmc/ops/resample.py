"""upfirdn2d, which upsamples, pads, filters and downsamples: the reference, and the kernel with its adjoint."""

import functools
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .conv import conv2d
from .library import DTYPE_CODES, Library, Upfirdn, layout_of


class Axis(NamedTuple):
    """The fields are in the order of csrc/upfirdn2d.h."""

    size_in: int
    size_out: int
    up: int = 1
    down: int = 1
    pad: int = 0
    taps: int = 1

    @property
    def adjoint(self) -> "Axis":
        return Axis(self.size_out, self.size_in, self.down, self.up, self.taps - 1 - self.pad, self.taps)

    @property
    def margins(self) -> tuple[int, int]:
        """The zeros before and after the enlarged input that leave exactly the points that are read."""
        points_read = (self.size_out - 1) * self.down + self.taps
        return self.pad, points_read - self.pad - self.size_in * self.up


class Pass(NamedTuple):
    rows: Axis
    columns: Axis
    correlate: bool
    gain: float

    @property
    def adjoint(self) -> "Pass":
        return Pass(self.rows.adjoint, self.columns.adjoint, not self.correlate, self.gain)


def _axis(size: int, up: int, down: int, before: int, after: int, taps: int) -> Axis:
    if min(size, up, down, taps) < 1 or size * up + before + after < taps:
        raise ValueError(f"upfirdn2d leaves nothing of {size} samples with up {up}, down {down} and {taps} taps")
    return Axis(size, (size * up + before + after - taps) // down + 1, up, down, before, taps)


def plan(
    size: tuple[int, ...],
    filter_shape: tuple[int, ...],
    up: tuple[int, ...],
    down: tuple[int, ...],
    padding: tuple[int, ...],
    correlate: bool,
    gain: float,
) -> tuple[Pass, ...]:
    """One pass for a 2-D filter, and one per axis for a 1-D filter."""
    height, width = size
    left, right, top, bottom = padding
    rows = _axis(height, up[1], down[1], top, bottom, filter_shape[0])
    columns = _axis(width, up[0], down[0], left, right, filter_shape[-1])
    if len(filter_shape) == 2:
        return (Pass(rows, columns, correlate, gain),)
    # The pass along a row is the dearer one, so it runs while there are fewer rows.
    if rows.size_out < height:
        first = Pass(rows, Axis(width, width), correlate, 1.0)
        return first, Pass(Axis(rows.size_out, rows.size_out), columns, correlate, gain)
    first = Pass(Axis(height, height), columns, correlate, 1.0)
    return first, Pass(rows, Axis(columns.size_out, columns.size_out), correlate, gain)


cached_plan = functools.lru_cache(maxsize=1024)(plan)


def reference(x: Tensor, taps: Tensor, step: Pass) -> Tensor:
    rows, columns = step.rows, step.columns
    channels, layout = x.shape[1], layout_of(x)
    if rows.up > 1 or columns.up > 1:
        x = F.pad(x[:, :, :, None, :, None], [0, columns.up - 1, 0, 0, 0, rows.up - 1]).flatten(4).flatten(2, 3)
    # Padding before cropping, since a crop may be longer than the image.
    margins = (*columns.margins, *rows.margins)
    x = F.pad(F.pad(x, [max(margin, 0) for margin in margins]), [min(margin, 0) for margin in margins])
    weights = (taps.to(x.dtype) * step.gain).reshape(rows.taps, columns.taps)
    weights = (weights if step.correlate else weights.flip(0, 1)).repeat(channels, 1, 1, 1)
    return conv2d(x, weights, stride=(rows.down, columns.down), groups=channels).contiguous(memory_format=layout)


def native(library: Library, x: Tensor, taps: Tensor, step: Pass) -> Tensor:
    return _Filter.apply(x, taps.float().contiguous(), step, layout_of(x), library)


class _Filter(torch.autograd.Function):
    """The op is linear and its adjoint is another pass, so this has derivatives of every order."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, step: Pass, layout: torch.memory_format, library: Library) -> Tensor:
        ctx.arguments = (taps, step.adjoint, layout, library)
        x = x.contiguous(memory_format=layout)
        batch, channels = x.shape[:2]
        shape = (batch, channels, step.rows.size_out, step.columns.size_out)
        out = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=layout)
        planes, lanes = (batch, channels) if layout == torch.channels_last else (batch * channels, 1)
        op = Upfirdn(x.data_ptr(), taps.data_ptr(), out.data_ptr(), planes, lanes, step.rows, step.columns)
        op.dtype, op.correlate, op.gain = DTYPE_CODES[x.dtype], step.correlate, step.gain
        library.run("upfirdn2d", op, x.device)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _Filter.apply(grad, *ctx.arguments), None, None, None, None
