"""StyleGAN2's convolutions: with a change of resolution, and with weights modulated per sample."""

import torch
from torch import Tensor

from .backend import upfirdn2d
from .conv import conv2d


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


def modulated_conv(
    x: Tensor,
    weight: Tensor,
    styles: Tensor,
    noise: Tensor | None = None,
    taps: Tensor | None = None,
    up: int = 1,
    demodulate: bool = True,
) -> Tensor:
    """dₙₒ·conv(sₙ·xₙ, W)ₒ + noise. Scaling the activations spares a copy of the weights per sample."""
    if demodulate and x.dtype == torch.float16:
        # Demodulation undoes both scalings; they only keep the sums within float16's range.
        largest = weight.abs().amax((1, 2, 3), keepdim=True)
        weight = weight / (largest * weight[0].numel() ** 0.5)
        styles = styles / styles.abs().amax(1, keepdim=True)
    y = resampling_conv(x * styles.to(x.dtype)[:, :, None, None], weight, taps, up=up)
    if demodulate:
        variance = styles.square() @ weight.square().sum((2, 3)).T
        y = y * (variance + 1e-8).rsqrt().to(x.dtype)[:, :, None, None]
    return y if noise is None else y.add_(noise.to(x.dtype))
