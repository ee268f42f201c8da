"""Between the networks' floats in [-1, 1] and 8-bit pictures."""

import torch
from torch import Tensor


def to_float(pixels: Tensor) -> Tensor:
    return pixels.float() / 127.5 - 1


def quantise(images: Tensor) -> Tensor:
    return (images * 127.5 + 128).clamp(0, 255).to(torch.uint8)


def tile(pixels: Tensor, columns: int) -> Tensor:
    """[N, C, H, W] to one [C, rows·H, columns·W] picture, row by row. Spare cells are black."""
    count, channels, height, width = pixels.shape
    cells = torch.cat([pixels, pixels.new_zeros(-count % columns, channels, height, width)])
    return cells.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).reshape(channels, -1, columns * width)
