"""PNG. Of 16-bit colour Pillow keeps the high bytes, which is too few for a window or for a transparent colour."""

from typing import IO

import numpy as np
from PIL import Image

from ..samples import Samples, Window
from .picture import Deep, Picture, Plain, header_orientation, loaded_upright, orientation_of

_GREY, _GREY_WITH_ALPHA = 0, 4  # colour types


def opened(image: Image.Image, file: IO[bytes], start: bytes) -> Picture:
    bits, colour_type = start[24:26]
    if bits == 16:
        return DeepPng(image, file, colour_type)
    if colour_type == _GREY and bits in (2, 4) and image.info.get("transparency", 255) < 2**bits:
        image.info["transparency"] *= 255 // (2**bits - 1)  # Pillow scales the samples, but not the transparent one
    return Plain(image)


class DeepPng(Deep):
    def __init__(self, image: Image.Image, file: IO[bytes], colour_type: int) -> None:
        self._image = image
        self._file = file
        self.stored_size = image.size
        self.orientation = header_orientation(image)
        self.is_grey = colour_type in (_GREY, _GREY_WITH_ALPHA)
        self.may_be_transparent = image.has_transparency_data
        self.profile = image.info.get("icc_profile")
        self._has_one_band = colour_type == _GREY

    def decode(self, window: Window | None) -> Image.Image:
        if window is None and not self._has_one_band and "transparency" not in self._image.info:
            return loaded_upright(self._image)
        self._image.load()  # the EXIF block may follow the pixels
        self.orientation = orientation_of(self._image)
        return super().decode(window)

    def samples(self) -> Samples:
        values = np.atleast_3d(np.asarray(self._image)) if self._has_one_band else self._all_bands()
        colours = 1 if self.is_grey else 3
        colour, alpha = values[..., :colours], None
        if "transparency" in self._image.info:
            alpha = (colour != self._image.info["transparency"]).any(-1) * np.uint16(65535)
        elif self.may_be_transparent:
            alpha = values[..., colours]
        return Samples(colour, 65535, alpha, keeps_high_byte=not self._has_one_band)

    def _all_bands(self) -> np.ndarray:
        import imagecodecs  # only deep pictures need it

        self._file.seek(0)
        return imagecodecs.png_decode(self._file.read())
