"""Flips, rotations, scaling and shifts, done as one resampling on a twice finer grid.

Coordinates are in pixels from the image's centre, x to the right and y down.
"""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from .. import ops
from ..ops import affine
from .draws import with_neutral

PARAMETERS = frozenset({"xflip", "rotate90", "xint", "scale", "rotate_pre", "aniso", "rotate_post", "xfrac"})

# The sym6 wavelet's low-pass filter, scaled to sum to 1.
SYM6 = (
    *(0.01089234950, 0.002468306186, -0.08343160771, -0.03416156079, 0.3472289865, 0.5569463920),
    *(0.2389521857, -0.05136248493, -0.01489187565, 0.03162528133, 0.001249961046, -0.005515933755),
)


class _Constants(NamedTuple):
    taps: Tensor
    back: Tensor  # undoes a shift by the whole image
    corners: Tensor  # [2 sides, 4, 3]: as (x, y, 1), negated for the side before the image
    slack: Tensor  # [2 axes, 1]: from a corner's reach to the margin that it needs
    no_margin: Tensor
    widest_margin: Tensor


@functools.cache
def _constants(width: int, height: int, device: torch.device) -> _Constants:
    x, y = (width - 1) / 2, (height - 1) / 2
    corners = [[[side * x * i, side * y * j, side] for i in (-1, 1) for j in (-1, 1)] for side in (-1, 1)]
    slack = [[affine.OVERHANG - x], [affine.OVERHANG - y]]
    values = SYM6, [-width, -height], corners, slack, [[0], [0]], [[width - 1], [height - 1]]
    return _Constants(*(torch.tensor(value, dtype=torch.float32, device=device) for value in values))


def _product(left: Tensor, right: Tensor) -> Tensor:
    """Multiply matrices in full precision: TF32 would misplace a point by a good part of a pixel."""
    return (left[:, :, :, None] * right[:, None]).sum(2)


def _source_maps(drawn: Mapping[str, Tensor], back: Tensor) -> Tensor:
    """Return where each output point is read, as [N, 2, 3]. The content's moves are undone, last first."""
    moves = with_neutral(drawn, PARAMETERS)
    # There are three stages, each a turn and then a stretch. A shift comes before the first and the last.
    angles = torch.stack([moves["rotate_post"], moves["rotate_pre"], moves["rotate90"] * (math.pi / 2)], 1)
    cos, sin = angles.cos(), angles.sin()
    turns = torch.stack([cos, -sin, sin, cos], 2)
    aniso, shrink, mirror = moves["aniso"], moves["scale"].reciprocal(), torch.rsub(moves["xflip"], 1, alpha=2)
    stretches = torch.stack([aniso.reciprocal(), aniso, shrink, shrink, mirror, torch.ones_like(mirror)], 1)
    first, second, last = (turns.view(-1, 3, 2, 2) * stretches.view(-1, 3, 2, 1)).unbind(1)
    linear = _product(second, first)
    offset = (linear * (moves["xfrac"] * back)[:, None]).sum(2) + (moves["xint"] * back).round()
    return _product(last, torch.cat([linear, offset[:, :, None]], 2))


def _margins(maps: Tensor, constants: _Constants) -> Tensor:
    """Return how far the whole batch is reflected: left, right, top, bottom."""
    reach = (maps[:, :, None, None] * constants.corners).sum(4).amax((0, 3))
    return (reach + constants.slack).clamp(constants.no_margin, constants.widest_margin).ceil().flatten()


def warp(images: Tensor, drawn: Mapping[str, Tensor]) -> Tensor:
    """Move the images. Unless they are on the CPU, no value is read on the host."""
    constants = _constants(images.shape[3], images.shape[2], images.device)
    maps = _source_maps(drawn, constants.back)
    moved = ops.read_enlarged(images, affine.Warp(maps, _margins(maps, constants), constants.taps))
    return ops.upfirdn2d(moved, constants.taps, down=2, padding=-1, flip_filter=True)
