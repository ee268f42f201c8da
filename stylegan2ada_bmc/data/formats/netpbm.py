"""PGM, PPM and PFM. Pillow rescales samples above 255, and a window is in the file's own values."""

import re
from typing import IO, Any

import numpy as np

from ..samples import Samples
from .picture import Deep, Picture, Plain


def opened(image: Any, file: IO[bytes]) -> Picture:
    if image.mode == "F":
        return DeepNetpbm(image, file, 1)
    arguments = image.tile[0].args  # a raw mode, with the header's maxval unless that is 255 or, for grey, 65535
    if isinstance(arguments, tuple) and arguments[-1] > 255 and image.mode in ("I", "RGB"):
        return DeepNetpbm(image, file, arguments[-1])
    return DeepNetpbm(image, file, 65535) if image.mode == "I" else Plain(image)


class DeepNetpbm(Deep):
    may_be_transparent = False

    def __init__(self, image: Any, file: IO[bytes], white: int) -> None:
        self._image = image
        self._file = file
        self._white = white
        self.stored_size = image.size
        self.is_grey = image.mode != "RGB"

    def samples(self) -> Samples:
        image = self._image
        if image.mode == "F":
            return Samples(np.atleast_3d(np.asarray(image)), self._white)
        count = image.width * image.height * len(image.getbands())
        self._file.seek(image.tile[0].offset)
        if image.tile[0].codec_name == "ppm_plain":
            values = np.array([int(word) for word in re.sub(rb"#[^\r\n]*", b"", self._file.read()).split()[:count]])
        else:
            content = self._file.read(2 * count)
            values = np.frombuffer(content, ">u2", len(content) // 2)
        if len(values) < count:
            raise ValueError("image file is truncated")
        return Samples(values.reshape(image.height, image.width, -1), self._white)
