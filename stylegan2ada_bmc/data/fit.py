"""Cropping, padding and resizing. For square RGB output the pixels are those of NVIDIA's dataset_tool.py."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, Self

import numpy as np
from PIL import Image

from ..config.shape import MAX_SIDE, MIN_SIDE, Size
from ..errors import InputError
from . import transparency

# The last two put the picture between black bars, in a square. Only "stretch" and "lsun-wide" distort.
Method = Literal["crop", "pad", "stretch", "wide", "lsun-wide"]
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Fit:
    """Brings pictures in mode L, RGB or RGBA to a size. With no size, they stay as they are."""

    method: Method = "crop"
    size: Size | None = None
    resize_filter: str = "lanczos"

    @classmethod
    def to(cls, resolution: int | Size | None, method: Method = "crop") -> Self:
        return cls(method, Size.of(resolution) if resolution else None)

    @property
    def output_size(self) -> Size | None:
        if self.size and self.method in ("wide", "lsun-wide"):
            return Size(self.size.width, self.size.width)
        return self.size

    def check_trainable(self) -> None:
        if self.output_size and not self.output_size.is_trainable:
            raise InputError(f"No network draws that size: {_why_not(self.output_size)}.")

    def distorts(self, image: Image.Image) -> bool:
        if self.size is None or self.method != "stretch":
            return False
        return image.width * self.size.height != image.height * self.size.width

    def apply(self, image: Image.Image, alpha: bool = False) -> Image.Image | None:
        """Return the fitted picture, or None if it is too small for a wide crop. `alpha` makes padding transparent."""
        if self.size is None:
            return image
        if self.method == "stretch":
            return self._resized(image, self.size)
        if self.method == "crop":
            return self._cropped(image, self.size)
        if self.method == "pad":
            scale = min(self.size.width / image.width, self.size.height / image.height)
            inner = Size(max(1, round(image.width * scale)), max(1, round(image.height * scale)))
            return _on_canvas(self._resized(image, inner), self.size, "white", alpha)
        band = self._band(image, self.size)
        return band and _on_canvas(band, Size(self.size.width, self.size.width), "black", alpha)

    def _band(self, image: Image.Image, size: Size) -> Image.Image | None:
        if image.width < size.width:
            return None
        if self.method == "wide":
            return self._cropped(image, size) if image.height >= size.height else None
        # NVIDIA keeps as many rows as the picture would have at the output's width. LSUN's published FIDs rest on it.
        rows = round(size.width * image.height / image.width)
        return self._resized(_centre(image, image.width, rows), size) if rows >= size.height else None

    def _cropped(self, image: Image.Image, size: Size) -> Image.Image:
        scale = min(Fraction(image.width, size.width), Fraction(image.height, size.height))
        width, height = size.width * scale, size.height * scale
        # Whole pixels go first, so that the filter sees nothing of the margins. The box takes off the last fraction.
        image = _centre(image, math.ceil(width), math.ceil(height))
        left, top = (image.width - width) / 2, (image.height - height) / 2
        return self._resized(image, size, (float(left), float(top), float(left + width), float(top + height)))

    def _resized(self, image: Image.Image, size: Size, box: Box | None = None) -> Image.Image:
        resample = Image.Resampling[self.resize_filter.upper()]
        if image.mode == "RGBA":
            return transparency.resized(image, size, resample, box)
        return image.resize(size, resample, box)


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))


def _on_canvas(image: Image.Image, size: Size, colour: str, alpha: bool) -> Image.Image:
    canvas = Image.new("RGBA", size, transparency.CLEAR) if alpha else Image.new(image.mode, size, colour)
    canvas.paste(image, ((size.width - image.width) // 2, (size.height - image.height) // 2))
    return canvas


def channels_for(is_grey: bool, alpha: bool) -> int:
    if alpha:
        return 4
    return 1 if is_grey else 3


def mode_of(channels: int) -> str:
    return {1: "L", 3: "RGB", 4: "RGBA"}[channels]


def planes_of(image: Image.Image, channels: int) -> np.ndarray:
    """Return uint8 pixels, [channels, height, width]."""
    if image.mode != mode_of(channels):
        image = image.convert(mode_of(channels))
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def _why_not(size: Size) -> str:
    if min(size) < MIN_SIDE or max(size) > MAX_SIDE:
        return f"sides run from {MIN_SIDE} to {MAX_SIDE}. The nearest shape that works is {size.nearest_trainable()[0]}"
    return size.advice()


class SameSize:
    """Refuses a picture that cannot join the ones before it."""

    def __init__(self) -> None:
        self.first_name = ""
        self.size: Size | None = None

    def check(self, name: str, size: Size) -> None:
        if self.size is None:
            self.first_name, self.size = name, size
            if not size.is_trainable:
                raise InputError(f"{name} is {size}, which no network draws: {_why_not(size)}. {_remedy(size)}")
        if size != self.size:
            raise InputError(
                f"{name} is {size}, but the pictures must be of one size, and {self.first_name} is {self.size}. "
                f"{_remedy(self.size)}"
            )


def _remedy(size: Size) -> str:
    return f"Give a size such as --resolution={size.nearest_trainable()[0]} to crop them, and --fit=pad to pad instead."
