"""Upstream's `conv2d_resample` module, by its definition: enlarge, convolve, reduce."""

from typing import Any

from torch import Tensor

from stylegan2ada_bmc import ops

from .upfirdn2d import centring


def conv2d_resample(
    x: Tensor,
    w: Tensor,
    f: Tensor | None = None,
    up: int = 1,
    down: int = 1,
    padding: Any = 0,
    groups: int = 1,
    flip_weight: bool = True,
    flip_filter: bool = False,
) -> Tensor:
    first, last = (f if factor > 1 else None for factor in (up, down))
    margins = centring(last, 1, down, centring(first, up, 1, padding))
    x = ops.upfirdn2d(x, first, up, 1, margins, flip_filter, up * up)
    x = ops.conv2d(x, w if flip_weight else w.flip(2, 3), groups=groups)
    return ops.upfirdn2d(x, last, 1, down, 0, flip_filter) if down > 1 else x
