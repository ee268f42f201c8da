"""Upstream's `upfirdn2d` module."""

from typing import Any

import torch
from torch import Tensor

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.ops.backend import stretch


def setup_filter(
    f: Any,
    device: Any = "cpu",
    normalize: bool = True,
    flip_filter: bool = False,
    gain: float = 1,
    separable: bool | None = None,
) -> Tensor:
    """A float32 filter. Unless told, one of under 8 taps becomes 2-D, and a longer one stays 1-D."""
    taps = torch.atleast_1d(torch.as_tensor(1 if f is None else f, dtype=torch.float32, device=device))
    if taps.ndim == 1 and not (len(taps) >= 8 if separable is None else separable):
        taps = taps[:, None] * taps
    scale = gain ** (taps.ndim / 2) / (taps.sum() if normalize else 1)
    return scale * (taps.flatten().flip(0).view_as(taps) if flip_filter else taps)


def upfirdn2d(*args: Any, impl: str = "cuda", **kwargs: Any) -> Tensor:
    return ops.upfirdn2d(*args, **kwargs)


def centring(f: Tensor | None, up: Any, down: Any, padding: Any) -> list[int]:
    """`padding`, and on top of it what makes the output exactly up/down times the input's size."""
    lengths = (1, 1) if f is None else (f.shape[-1], f.shape[0])
    margins = []
    for taps, rise, fall in zip(lengths, stretch(up, 2), stretch(down, 2), strict=True):
        before = (taps + rise - 1) // 2 if rise > 1 else (taps - fall + 1) // 2
        margins += [before, taps - fall - before]
    return [margin + extra for margin, extra in zip(margins, stretch(padding, 4), strict=True)]


def filter2d(
    x: Tensor, f: Tensor | None, padding: Any = 0, flip_filter: bool = False, gain: float = 1, impl: str = "cuda"
) -> Tensor:
    return downsample2d(x, f, 1, padding, flip_filter, gain)


def upsample2d(
    x: Tensor,
    f: Tensor | None,
    up: Any = 2,
    padding: Any = 0,
    flip_filter: bool = False,
    gain: float = 1,
    impl: str = "cuda",
) -> Tensor:
    across, along = stretch(up, 2)
    return ops.upfirdn2d(x, f, up, 1, centring(f, up, 1, padding), flip_filter, gain * across * along)


def downsample2d(
    x: Tensor,
    f: Tensor | None,
    down: Any = 2,
    padding: Any = 0,
    flip_filter: bool = False,
    gain: float = 1,
    impl: str = "cuda",
) -> Tensor:
    return ops.upfirdn2d(x, f, 1, down, centring(f, 1, down, padding), flip_filter, gain)
