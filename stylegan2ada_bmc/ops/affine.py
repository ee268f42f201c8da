"""The augmentation's warp, which reflects images, enlarges them twice and reads them through affine maps.

The reference stores the reflected and the enlarged images. The CUDA kernel stores neither. A CPU has no kernel: it
can read the margins at no cost, and so reflects no more than it needs.
"""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from . import resample
from .library import Library
from .warp import read_bilinear

TAPS = 12
OVERHANG = TAPS // 2
KERNEL_CHANNELS = (1, 3, 4)
_ENLARGED_AT_ONCE = 2**27  # values, where the reference pads for the worst case

RunPass = Callable[[Tensor, Tensor, resample.Pass], Tensor]


class Warp(NamedTuple):
    """Coordinates are in pixels from the image's centre, x to the right and y down."""

    maps: Tensor  # [N, 2, 3]: the x and the y that an output point reads, from its own (x, y, 1)
    margins: Tensor  # whole pixels to reflect, below the size: left, right, top, bottom. Beyond them all is zero
    taps: Tensor  # of the filter that enlarges


def points_along(size: int) -> int:
    """Return the length of the output, which is twice as fine as the image and overhangs it."""
    return 2 * (size + OVERHANG)


def reference(images: Tensor, warp: Warp, run_pass: RunPass = resample.reference) -> Tensor:
    """Pad by the margins, which are read on the host."""
    padding = warp.margins.int().tolist()
    return _read(_enlarge(F.pad(images, padding, "reflect"), warp.taps, run_pass), warp.maps, images.shape, padding)


def fixed_shape_reference(images: Tensor, warp: Warp, run_pass: RunPass = resample.reference) -> Tensor:
    """Read nothing on the host: pad for the worst case, a few images at a time, and blank what is too much."""
    _, channels, height, width = images.shape
    padding = [width - 1, width - 1, height - 1, height - 1]

    def within_margins(fineness: int) -> Tensor:
        left, right, top, bottom = fineness * warp.margins
        across, down = fineness * width, fineness * height
        columns = torch.arange(fineness - across, 2 * across - fineness, device=images.device)
        rows = torch.arange(fineness - down, 2 * down - fineness, device=images.device)
        return ((rows >= -top) & (rows < down + bottom))[:, None] & ((columns >= -left) & (columns < across + right))

    kept_pixels, kept_points = within_margins(1), within_margins(2)
    at_once = max(1, _ENLARGED_AT_ONCE // (channels * kept_points.numel()))
    moved = []
    for some, maps in zip(images.split(at_once), warp.maps.split(at_once), strict=True):
        fine = _enlarge(F.pad(some, padding, "reflect") * kept_pixels, warp.taps, run_pass) * kept_points
        moved.append(_read(fine, maps, images.shape, padding))
    return torch.cat(moved)


def _enlarge(images: Tensor, taps: Tensor, run_pass: RunPass) -> Tensor:
    padding = (OVERHANG, OVERHANG - 1) * 2
    for step in resample.cached_plan(images.shape[2:], (TAPS,), (2, 2), (1, 1), padding, False, 4.0):
        images = run_pass(images, taps, step)
    return images


def _read(fine: Tensor, maps: Tensor, shape: torch.Size, padding: list[int]) -> Tensor:
    height, width = shape[2:]

    def positions(size: int) -> Tensor:
        return (torch.arange(points_along(size), device=fine.device) - (size + OVERHANG - 1)) / 2

    def in_sampler_units(coordinate: Tensor, size: int, before: int, fine_size: int) -> Tensor:
        by_x, by_y, offset = (coordinate * (4 / fine_size))[:, :, None, None].unbind(1)
        centre = (2 * (size - 1 + 2 * before) + 1) / fine_size - 1
        return by_x * positions(width) + (by_y * positions(height)[:, None] + (offset + centre))

    across = in_sampler_units(maps[:, 0], width, padding[0], fine.shape[3])
    down = in_sampler_units(maps[:, 1], height, padding[2], fine.shape[2])
    return read_bilinear(fine, torch.stack([across, down], -1))


class _Arguments(ctypes.Structure):
    """Mirrors `Warp` in csrc/warp.h."""

    _fields_ = [(name, ctypes.c_void_p) for name in ("x", "maps", "margins", "taps", "out")] + [
        (name, ctypes.c_int32) for name in ("images", "channels", "height", "width", "adjoint")
    ]


def native(library: Library, images: Tensor, warp: Warp) -> Tensor:
    dense = Warp(*(part.detach().to(images.device, torch.float32).contiguous() for part in warp))
    return _Warp.apply(images, dense, images.shape, False, library)


class _Warp(torch.autograd.Function):
    """The op is linear and the kernel has its adjoint, so this has derivatives of every order."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, warp: Warp, shape: torch.Size, adjoint: bool, library: Library) -> Tensor:
        ctx.arguments = (warp, shape, not adjoint, library)
        x = x.contiguous()
        out = x.new_empty(shape if adjoint else (*shape[:2], *map(points_along, shape[2:])))
        addresses = [tensor.data_ptr() for tensor in (x, *warp, out)]
        library.run("warp", _Arguments(*addresses, *shape, adjoint), x.device)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _Warp.apply(grad, *ctx.arguments), None, None, None, None
