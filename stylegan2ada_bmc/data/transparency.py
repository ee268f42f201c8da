"""RGBA pictures as they are trained on: straight colour, and white where nothing shows."""

import numpy as np
from PIL import Image

CLEAR = (255, 255, 255, 0)


def note(name: str) -> str:
    return f"Transparency was found, first in {name}, and becomes white: give --alpha=1 to keep it."


def flattened(image: Image.Image) -> Image.Image:
    return over_white(image.convert("RGB"), image.getchannel("A"))


def over_white(colour: Image.Image, alpha: Image.Image) -> Image.Image:
    return Image.composite(colour, Image.new(colour.mode, colour.size, "white"), alpha)


def joined(colour: Image.Image, alpha: Image.Image) -> Image.Image:
    """Return RGBA. Files hide any colour under an alpha of 0, which a network would waste itself on."""
    image = over_white(colour, alpha.point(lambda value: 255 if value else 0)).convert("RGB")
    image.putalpha(alpha)
    return image


def resized(
    image: Image.Image,
    size: tuple[int, int],
    resample: Image.Resampling,
    box: tuple[float, float, float, float] | None = None,
) -> Image.Image:
    """Resize with premultiplied colour. Pillow's own way has 8 bits, which tints faint pixels and rings at edges."""
    if image.size == size and box in (None, (0, 0, *size)):
        return image

    def scaled(plane: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(plane).resize(size, resample, box))

    *colours, alpha = image.split()
    weight = np.asarray(alpha, np.float32)
    new_weight = scaled(weight)
    divisor = np.maximum(new_weight, 0.5)  # anything less becomes 0
    planes = [_rounded(scaled(np.asarray(colour) * weight) / divisor) for colour in colours]
    return joined(Image.merge("RGB", planes), _rounded(new_weight))


def _rounded(plane: np.ndarray) -> Image.Image:
    return Image.fromarray(np.rint(plane).clip(0, 255).astype(np.uint8))
