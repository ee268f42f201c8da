"""TIFF. Pillow knows few of the sample formats beyond bytes, and misreads several, so tifffile reads those."""

import contextlib
import logging
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from PIL import Image

from ..samples import Samples, white_of
from .picture import Deep, Picture, Plain, check_pixel_count

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"MM*\0", b"II\0*")

_BITS, _PHOTOMETRIC, _ORIENTATION, _PLANAR, _EXTRA_SAMPLES, _SAMPLE_FORMAT = 258, 262, 274, 284, 338, 339
_PROFILE, _NO_DATA = 34675, 42113
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2
_MOST_BANDS = 8


def opened(file: IO[bytes]) -> Picture:
    try:
        image: Any = Image.open(file, formats=["TIFF"])
    except Image.UnidentifiedImageError:
        return DeepTiff(file)
    tags = image.tag_v2
    has_bytes = max(tags.get(_BITS, [1])) <= 8 and max(tags.get(_SAMPLE_FORMAT, [1])) == 1
    # Pillow takes uncompressed planes for plain bytes, whatever they hold.
    has_raw_planes = tags.get(_PLANAR) == 2 and image.info["compression"] == "raw"
    if has_raw_planes and (not has_bytes or _PREMULTIPLIED_ALPHA in tags.get(_EXTRA_SAMPLES, ())):
        return DeepTiff(file)
    if has_bytes or tags.get(_PHOTOMETRIC, _BLACK_IS_ZERO) > _RGB:
        return Plain(image)
    return DeepTiff(file)


class DeepTiff(Deep):
    def __init__(self, file: IO[bytes]) -> None:
        import tifffile  # only these files need it

        file.seek(0)
        with _quiet():
            pages = tifffile.TiffFile(file, name="picture").pages
            if not pages:
                raise ValueError("it holds no picture")
            self._page = page = pages.first
        self._photometric = page.tags.valueof(_PHOTOMETRIC, _BLACK_IS_ZERO)
        if self._photometric > _RGB or page.dtype is None or page.dtype.kind not in "uif":
            raise ValueError("its kind of samples or colours is not supported")
        check_pixel_count(page.imagewidth * page.imagelength * page.imagedepth)
        self.stored_size = page.imagewidth, page.imagelength
        self.takes_window = page.dtype != np.uint8
        self.orientation = int(page.tags.valueof(_ORIENTATION, 1))
        self.profile = page.tags.valueof(_PROFILE)
        self.is_grey = self._photometric != _RGB
        self._colours = 1 if self.is_grey else 3
        undeclared = _STRAIGHT_ALPHA if page.samplesperpixel == 4 and not self.is_grey else None
        self._extra = page.extrasamples[0] if page.extrasamples else undeclared
        self.may_be_transparent = self._extra in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA)
        if page.samplesperpixel > (1 + self.may_be_transparent if self.is_grey else _MOST_BANDS):
            raise ValueError("it has several bands, and does not say that they are red, green and blue")

    def samples(self) -> Samples:
        page = self._page
        with _quiet():
            stored = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # [planes, rows, columns, samples]
        values = stored.transpose(1, 2, 0, 3).reshape(page.imagelength, page.imagewidth, -1)
        colour = values[..., : self._colours]
        if _NO_DATA in page.tags and values.dtype.kind != "u":  # maps mark their gaps with a value such as -9999
            colour = np.where(colour == page.nodata, np.nan, colour)
        return Samples(
            colour,
            white_of(values.dtype, int(np.max(page.bitspersample))),
            alpha=values[..., self._colours] if self.may_be_transparent else None,
            is_premultiplied=self._extra == _PREMULTIPLIED_ALPHA,
            white_is_zero=self._photometric == _WHITE_IS_ZERO,
            keeps_high_byte=not self.is_grey and page.bitspersample == 16,
        )


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """tifffile logs each oddity of the metadata, for every picture of every epoch."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logging.getLogger("tifffile").addFilter(drop)
    try:
        yield
    finally:
        logging.getLogger("tifffile").removeFilter(drop)
