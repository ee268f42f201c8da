"""StyleGAN2's convolutions: with a change of resolution, and with weights modulated per sample."""

import math

import torch
from torch import Tensor

from .backend import styled_act, upfirdn2d
from .conv import conv2d
from .styled_activation import Terms
from .weights import demodulated_weight


def _margins(taps: Tensor, extra: int) -> tuple[int, int, int, int]:
    """Padding that makes up for the filter's length, with `extra` more points in all on each axis."""
    total = taps.shape[-1] - 1 + extra
    return (total + 1) // 2, total // 2, (total + 1) // 2, total // 2


def enlarge(x: Tensor, taps: Tensor) -> Tensor:
    return upfirdn2d(x, taps, up=2, padding=_margins(taps, 0), gain=4)


def reduce(x: Tensor, taps: Tensor) -> Tensor:
    return upfirdn2d(x, taps, down=2, padding=_margins(taps, -1))


def resampling_conv(x: Tensor, weight: Tensor, taps: Tensor | None = None, up: int = 1, down: int = 1) -> Tensor:
    """A convolution that keeps the size, doubles it or halves it, always computed on the coarser grid.

    When doubling, the kernel acts reversed, as a true convolution.
    """
    half = weight.shape[-1] // 2
    if up == down == 1:
        return conv2d(x, weight, padding=(half, half))
    if taps is None or {up, down} != {1, 2}:
        raise ValueError("a resampling convolution needs a filter, and either up=2 or down=2")
    if half == 0:
        return enlarge(conv2d(x, weight), taps) if up == 2 else conv2d(reduce(x, taps), weight)
    if up == 2:
        fine = conv2d(x, weight.transpose(0, 1), stride=(2, 2), transposed=True)
        before, after = _margins(taps, 0)[:2]
        return upfirdn2d(fine, taps, padding=(before - half, after - half + 1) * 2, gain=4)
    return conv2d(upfirdn2d(x, taps, padding=_margins(taps, 2 * half - 1)), weight, stride=(2, 2))


def styles_for(styles: Tensor, dtype: torch.dtype) -> Tensor:
    """Keep a demodulated layer's sums within float16's range. Demodulation undoes this, so it needs no gradient."""
    if dtype != torch.float16:
        return styles
    return styles / torch.linalg.vector_norm(styles.detach(), math.inf, 1, keepdim=True)


def modulate(x: Tensor, styles: Tensor) -> Tensor:
    """sₙ·xₙ. Scaling the activations spares a copy of the weights per sample."""
    return styled_act(x, Terms(scale=styles))[0]


def styled_conv(
    modulated: Tensor, weight: Tensor, styles: Tensor, taps: Tensor | None = None, up: int = 1
) -> tuple[Tensor, Tensor]:
    """Convolve features that `styles` have modulated. Return the result, and the [N, C] scale that demodulates it."""
    weight, energy = demodulated_weight(weight, modulated, transposed=up == 2)
    variance = styles.square() @ energy.T
    return resampling_conv(modulated, weight, taps, up=up), (variance + 1e-8).rsqrt()
