"""HEIC and AVIF, which share a container that can crop, turn and mirror its picture."""

import struct
from fractions import Fraction
from typing import IO

import numpy as np
from PIL import Image

from ...config.shape import Size
from ..colour import CodePoints
from ..samples import Samples, Window
from . import boxes
from .picture import Picture, Plain, check_pixel_count, header_orientation, orientation_of, upright, upright_size

_HEIC_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1"}


def is_heic(start: bytes) -> bool:
    listed = boxes.find(start, b"ftyp") if start[4:8] == b"ftyp" else b""
    brands = {listed[at : at + 4] for at in range(0, len(listed), 4)}
    return bool(brands & _HEIC_BRANDS) and not brands & {b"avif", b"avis"}


class Heic(Picture):
    """libheif crops and turns the picture. Phones repeat the turn in EXIF, where it must be ignored."""

    def __init__(self, file: IO[bytes]) -> None:
        import pi_heif  # only these files need it

        container = pi_heif.open_heif(file.read())
        self._image = container[container.primary_index]
        check_pixel_count(self.size().pixels)
        self.is_grey = not self._image.mode.startswith("RGB")
        self.may_be_transparent = self._image.has_alpha
        self.profile = self._image.info.get("icc_profile")
        if codes := self._image.info.get("nclx_profile"):
            self.profile = CodePoints(codes["color_primaries"], codes["transfer_characteristics"])

    def size(self) -> Size:
        return Size(*self._image.size)

    def decode(self, window: Window | None) -> Image.Image:
        if self._image.mode.startswith("I"):  # pi-heif brings only colour down to 8 bits
            return Samples(np.atleast_3d(np.asarray(self._image)), 65535).to_8_bits(None)
        return Image.frombytes(self._image.mode, self._image.size, self._image.data, "raw", self._image.mode)


class Avif(Plain):
    """Pillow knows neither the stored crop nor the colours that are named by number."""

    def __init__(self, image: Image.Image, file: IO[bytes]) -> None:
        super().__init__(image)
        file.seek(0)
        self._crop = 0, 0, *image.size
        for kind, box in boxes.primary_properties(file.read()):
            if kind == b"clap":
                self._crop = _clean_aperture(box, Size(*image.size))
            elif kind == b"colr" and box.startswith(b"nclx") and not self.profile:
                self.profile = CodePoints(*struct.unpack_from(">2H", box, 4))

    def size(self) -> Size:
        left, top, right, bottom = self._crop
        return upright_size(Size(right - left, bottom - top), header_orientation(self.image))

    def decode(self, window: Window | None) -> Image.Image:
        if self._crop == (0, 0, *self.image.size):
            return super().decode(window)
        return upright(self.image.crop(self._crop), orientation_of(self.image))


def _clean_aperture(box: bytes, whole: Size) -> tuple[int, int, int, int]:
    """Return the crop's edges. The box has four fractions: its size, and its centre's offset from the picture's."""
    numbers = struct.unpack_from(">4IiIiI", box)
    if not all(numbers[1::2]):
        raise ValueError("its stored crop has a denominator of zero")
    width, height, across, down = (Fraction(*numbers[at : at + 2]) for at in range(0, 8, 2))
    left, top = (whole.width - width) / 2 + across, (whole.height - height) / 2 + down
    edges = int(left), int(top), int(left) + int(width), int(top) + int(height)
    if not (0 <= edges[0] < edges[2] <= whole.width and 0 <= edges[1] < edges[3] <= whole.height):
        raise ValueError("its stored crop does not lie within it")
    return edges
