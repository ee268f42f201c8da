"""Flips, rotations, scaling and shifts, done as one resampling on a twice finer grid.

Coordinates are in pixels from the image's centre, x to the right and y down.
"""

import functools
import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import ops

PARAMETERS = frozenset({"xflip", "rotate90", "xint", "scale", "rotate_pre", "aniso", "rotate_post", "xfrac"})

# The sym6 wavelet's low-pass filter, scaled to sum to 1.
SYM6 = (
    *(0.01089234950, 0.002468306186, -0.08343160771, -0.03416156079, 0.3472289865, 0.5569463920),
    *(0.2389521857, -0.05136248493, -0.01489187565, 0.03162528133, 0.001249961046, -0.005515933755),
)
_OVERHANG = len(SYM6) // 2
# Up to this size a GPU pads for the worst case, so that it need not wait to read the margins.
FIXED_PADDING_UP_TO = 256


@functools.cache
def _taps(device: torch.device) -> Tensor:
    return torch.tensor(SYM6, device=device)


def _source_map(drawn: Mapping[str, Tensor], width: int, height: int) -> tuple[Tensor, Tensor]:
    """Return where each output point is read. Each coordinate is [N, 3]: the weights of x and of y, and an offset."""
    some = next(iter(drawn.values()))
    x, y, one = torch.eye(3, device=some.device).expand(len(some), 3, 3).unbind(1)

    def column(name: str) -> Tensor:
        return drawn[name][:, None]

    def turned(angle: Tensor) -> tuple[Tensor, Tensor]:
        cos, sin = angle.cos(), angle.sin()
        return cos * x - sin * y, sin * x + cos * y

    # The content's moves are undone, last first.
    if "xfrac" in drawn:
        x, y = x - one * drawn["xfrac"][:, :1] * width, y - one * drawn["xfrac"][:, 1:] * height
    if "rotate_post" in drawn:
        x, y = turned(column("rotate_post"))
    if "aniso" in drawn:
        x, y = x / column("aniso"), y * column("aniso")
    if "rotate_pre" in drawn:
        x, y = turned(column("rotate_pre"))
    if "scale" in drawn:
        x, y = x / column("scale"), y / column("scale")
    if "xint" in drawn:
        x = x - one * (drawn["xint"][:, :1] * width).round()
        y = y - one * (drawn["xint"][:, 1:] * height).round()
    if "rotate90" in drawn:
        x, y = turned(column("rotate90") * (math.pi / 2))
    if "xflip" in drawn:
        x = x * (1 - 2 * column("xflip"))
    return x, y


def _margins(coordinate: Tensor, size: int, width: int, height: int) -> Tensor:
    """Return how far to reflect before and after the image on one axis, for the whole batch."""
    extent = coordinate[:, 0].abs() * ((width - 1) / 2) + coordinate[:, 1].abs() * ((height - 1) / 2)
    reach = torch.stack([extent - coordinate[:, 2], extent + coordinate[:, 2]]).amax(1)
    return (reach - (size - 1) / 2 + _OVERHANG).clamp(0, size - 1).ceil()


def _blank_beyond(images: Tensor, spare: Tensor) -> Tensor:
    """Zero the outer `spare` = (left, right, top, bottom) pixels."""
    height, width = images.shape[2:]
    columns, rows = (
        torch.arange(width, device=images.device),
        torch.arange(height, device=images.device)[:, None],
    )
    kept = (columns >= spare[0]) & (columns < width - spare[1]) & (rows >= spare[2]) & (rows < height - spare[3])
    return images * kept


def _enlarge(images: Tensor) -> Tensor:
    return ops.upfirdn2d(images, _taps(images.device), up=2, padding=(_OVERHANG, _OVERHANG - 1) * 2, gain=4)


def warp(images: Tensor, drawn: Mapping[str, Tensor], fixed_shapes: bool | None = None) -> Tensor:
    """Move the images. With `fixed_shapes`, no value is read on the host. The result is the same either way."""
    height, width = images.shape[2:]
    x, y = _source_map(drawn, width, height)
    margins = torch.cat([_margins(x, width, width, height), _margins(y, height, width, height)])
    if fixed_shapes is None:
        fixed_shapes = not images.is_cpu and max(width, height) <= FIXED_PADDING_UP_TO
    if fixed_shapes:
        padding = [width - 1, width - 1, height - 1, height - 1]
        spare = torch.cat([width - 1 - margins[:2], height - 1 - margins[2:]])
        fine = _blank_beyond(_enlarge(_blank_beyond(F.pad(images, padding, "reflect"), spare)), 2 * spare)
    else:
        padding = margins.int().tolist()
        fine = _enlarge(F.pad(images, padding, "reflect"))

    def positions(size: int) -> Tensor:
        return (torch.arange(2 * (size + _OVERHANG), device=images.device) - (size + _OVERHANG - 1)) / 2

    def in_sampler_units(coordinate: Tensor, size: int, before: int, fine_size: int) -> Tensor:
        by_x, by_y, offset = (coordinate * (4 / fine_size))[:, :, None, None].unbind(1)
        centre = (2 * (size - 1 + 2 * before) + 1) / fine_size - 1
        return by_x * positions(width) + (by_y * positions(height)[:, None] + (offset + centre))

    across = in_sampler_units(x, width, padding[0], fine.shape[3])
    down = in_sampler_units(y, height, padding[2], fine.shape[2])
    moved = ops.read_bilinear(fine, torch.stack([across, down], -1))
    return ops.upfirdn2d(moved, _taps(images.device), down=2, padding=-1, flip_filter=True)
