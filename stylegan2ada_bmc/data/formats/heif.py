"""HEIC and AVIF, which share a container that can crop, turn and mirror its picture."""

import re
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from ...config.shape import Size
from ..colour import CodePoints
from ..samples import Samples, Window
from . import boxes
from .picture import Picture, Plain, check_pixel_count, header_orientation, orientation_of, upright, upright_size

_HEIC_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1"}
_MARGINS = re.compile(rb"^ +Frame Cropping: (\d+)/(\d+)/(\d+)/(\d+)\s*$", re.MULTILINE)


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
        self._content = file.read()
        self._cropped_size: Size | None = None
        for kind, box in boxes.primary_properties(self._content):
            if kind == b"clap":
                width, width_divisor, height, height_divisor = struct.unpack_from(">4I", box)
                self._cropped_size = Size(width // width_divisor, height // height_divisor)
            elif kind == b"colr" and box.startswith(b"nclx") and not self.profile:
                self.profile = CodePoints(*struct.unpack_from(">2H", box, 4))

    def size(self) -> Size:
        return upright_size(self._cropped_size or self.image.size, header_orientation(self.image))

    def decode(self, window: Window | None) -> Image.Image:
        if self._cropped_size in (None, self.image.size):
            return super().decode(window)
        # Pillow still decodes, since ffmpeg would leave out the alpha plane and convert colours another way.
        left, right, top, bottom = _margins(self._content)
        cropped = self.image.crop((left, top, self.image.width - right, self.image.height - bottom))
        return upright(cropped, orientation_of(self.image))


def _margins(content: bytes) -> list[int]:
    """Ask ffmpeg what the stored crop takes off the left, right, top and bottom."""
    import imageio_ffmpeg

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "picture.avif"
        path.write_bytes(content)
        line = [imageio_ffmpeg.get_ffmpeg_exe(), "-hide_banner", "-nostdin", "-f", "mov", "-i", str(path)]
        description = subprocess.run(line, capture_output=True, timeout=120, check=False).stderr
    if not (match := _MARGINS.search(description)):
        raise ValueError("ffmpeg cannot make out its stored crop")  # as for a picture made of tiles
    return [int(margin) for margin in match.groups()]
