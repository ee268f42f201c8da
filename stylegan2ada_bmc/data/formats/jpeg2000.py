"""JPEG 2000. Pillow shifts samples that are not bytes, so that white turns grey or black, and ignores profiles."""

from typing import IO

import numpy as np
from PIL import Image

from ..samples import Samples, white_of
from . import boxes
from .picture import Deep, Picture, Plain

_CODESTREAM = b"\xff\x4f\xff\x51"
_FIRST_DEPTH = 42  # where a codestream has its first component's bits less one, and above them its sign
_UNSIGNED_BYTES = 7


def opened(image: Image.Image, file: IO[bytes]) -> Picture:
    file.seek(0)
    content = file.read()
    codestream, colours = content, b""
    if not content.startswith(_CODESTREAM):
        codestream, colours = boxes.find(content, b"jp2c"), boxes.find(boxes.find(content, b"jp2h"), b"colr")
    if len(codestream) <= _FIRST_DEPTH:
        raise ValueError("image file is truncated")
    depth = codestream[_FIRST_DEPTH]
    picture: Picture
    if depth == _UNSIGNED_BYTES or image.mode in ("P", "PA", "CMYK"):
        picture = Plain(image)
    else:
        picture = DeepJpeg2000(image, content, depth % 128 + 1)
        picture.takes_window = depth > _UNSIGNED_BYTES
    if colours[:1] in (b"\2", b"\3"):  # the two methods that give an ICC profile
        picture.profile = colours[3:]
    return picture


class DeepJpeg2000(Deep):
    def __init__(self, image: Image.Image, content: bytes, bits: int) -> None:
        self._content = content
        self._bits = bits
        self.stored_size = image.size
        self.is_grey = not image.mode.startswith("RGB")
        self.may_be_transparent = image.mode.endswith("A")

    def samples(self) -> Samples:
        import imagecodecs  # only deep pictures need it

        values = np.atleast_3d(imagecodecs.jpeg2k_decode(self._content))
        colours = 1 if self.is_grey else 3
        alpha = values[..., colours] if self.may_be_transparent else None
        return Samples(values[..., :colours], white_of(values.dtype, self._bits), alpha)
