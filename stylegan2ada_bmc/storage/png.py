"""Writes a picture with the mark by which the commands know their own output."""

import io
from pathlib import Path

from PIL import Image, PngImagePlugin
from torch import Tensor

from .files import atomic_path
from .own_files import SOFTWARE


def png_bytes(pixels: Tensor) -> bytes:
    """`pixels` is uint8, [C, H, W], grey, RGB or RGBA."""
    image = Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).cpu().numpy())
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", SOFTWARE)
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=3, pnginfo=mark)
    return content.getvalue()


def save_png(pixels: Tensor, path: Path) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(png_bytes(pixels))
