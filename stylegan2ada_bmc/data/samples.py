"""Samples that are not bytes, and how they become bytes."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

Window = tuple[float, float]  # the stored values that become black and white

# Resampling and calibration leave floats a little outside 0 to 1. That much is clipped.
_OVERSHOOT = 0.05
_TAIL = 1000  # one sample in so many, at each end, may be a dead or a hot pixel
_EXCERPT = 4096


def white_of(dtype: np.dtype, bits: int) -> float:
    """Return the value that is white without a window. Wider integers than 16 bits mostly hold 16-bit data."""
    if dtype.kind == "f":
        return 1
    return min(2 ** (bits - (dtype.kind == "i")) - 1, 65535)


def is_within(bounds: Window, white: float) -> bool:
    return bounds[0] >= -_OVERSHOOT * white and bounds[1] <= (1 + _OVERSHOOT) * white


def bounds_of(excerpts: np.ndarray) -> Window:
    """Return the least and the greatest value, without a few that lie further from the rest than the rest spans."""
    values = np.sort(excerpts)
    tail = len(values) // _TAIL
    low, high = values[tail], values[-1 - tail]
    if low < high:
        values = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    return float(values[0]), float(values[-1])


@dataclass(frozen=True)
class Samples:
    colour: np.ndarray  # [rows, columns, 1 or 3]
    white: float
    alpha: np.ndarray | None = None  # [rows, columns], opaque at `white`
    is_premultiplied: bool = False
    white_is_zero: bool = False
    keeps_high_byte: bool = False  # where Pillow reads the format, and NVIDIA's tool with it

    def excerpt(self) -> np.ndarray:
        """Return some thousands of the finite values that show, with the least and the greatest."""
        values = self._straight().reshape(-1) if self.alpha is None else self._straight()[self.alpha > 0].reshape(-1)
        if values.dtype.kind == "f":
            values = values[np.isfinite(values)]
        if len(values) > _EXCERPT:
            places = np.random.RandomState(0).randint(len(values), size=_EXCERPT - 2)
            values = values[[values.argmin(), values.argmax(), *places]]
        return values.astype(np.float64)

    def to_8_bits(self, window: Window | None) -> Image.Image:
        """Return the picture in mode L, LA, RGB or RGBA. A sample that is not a number is black."""
        values = self._straight()
        with np.errstate(all="ignore"):
            if window:
                levels = (values - np.float64(window[0])) * (255 / (window[1] - window[0]))
            else:
                self._check_range()
                levels = self._levels(values)
            planes = _bytes(255 - levels if self.white_is_zero else levels)
        if self.alpha is not None:
            planes = np.dstack([planes, _bytes(self._levels(self.alpha))])
        return Image.fromarray(planes[..., 0] if planes.shape[2] == 1 else planes)

    def _straight(self) -> np.ndarray:
        if self.alpha is None or not self.is_premultiplied:
            return self.colour
        opacity = self.alpha[..., None] / np.float32(self.white)
        return self.colour / np.where(opacity > 0, opacity, 1)

    def _levels(self, values: np.ndarray) -> np.ndarray:
        if self.keeps_high_byte and values.dtype == np.uint16:
            return values >> 8
        return values * np.float32(255 / self.white)

    def _check_range(self) -> None:
        if is_within((self.colour.min(), self.colour.max()), self.white):
            return
        excerpt = self.excerpt()
        if len(excerpt) and not is_within(bounds_of(excerpt), self.white):
            raise ValueError(f"its samples lie outside 0 to {self.white}, and no --window is in effect")


def _bytes(levels: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.rint(levels)).clip(0, 255).astype(np.uint8)
