"""Between the networks' floats in [-1, 1] and 8-bit pictures."""

import torch
from torch import Tensor


def to_float(pixels: Tensor) -> Tensor:
    return pixels.float() / 127.5 - 1


def quantise(images: Tensor) -> Tensor:
    return (images * 127.5 + 128).clamp(0, 255).to(torch.uint8)


def on_white(images: Tensor) -> Tensor:
    """Composite RGBA, as floats or 8-bit pixels, for what knows no transparency. Others are returned as they are."""
    if images.shape[-3] != 4:
        return images
    if images.dtype == torch.uint8:
        return quantise(on_white(to_float(images)))
    colour, alpha = images.clamp(-1, 1).split([3, 1], -3)
    return 1 + (colour - 1) * (alpha + 1) / 2


def tile(pixels: Tensor, columns: int) -> Tensor:
    """[N, C, H, W] to one [C, rows·H, columns·W] picture, row by row. Spare cells are black, or clear."""
    count, channels, height, width = pixels.shape
    cells = torch.cat([pixels, pixels.new_zeros(-count % columns, channels, height, width)])
    return cells.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).reshape(channels, -1, columns * width)
