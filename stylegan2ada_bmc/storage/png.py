"""Writes a picture with the mark by which the commands know their own output."""

from pathlib import Path

from PIL import Image, PngImagePlugin
from torch import Tensor

from .files import atomic_path
from .own_files import SOFTWARE


def save_png(pixels: Tensor, path: Path) -> None:
    """`pixels` is uint8, [C, H, W], grey, RGB or RGBA."""
    image = Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).cpu().numpy())
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", SOFTWARE)
    with atomic_path(path) as partial:
        image.save(partial, "PNG", compress_level=3, pnginfo=mark)
