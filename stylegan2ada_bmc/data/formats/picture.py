"""What a picture of any format offers."""

import contextlib
from abc import ABC, abstractmethod

from PIL import ExifTags, Image, ImageOps

from ...config.shape import Size
from ..colour import CodePoints
from ..samples import Samples, Window

MAX_PIXELS = 2**28
Image.MAX_IMAGE_PIXELS = MAX_PIXELS

_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations


class Picture(ABC):
    """A picture whose header has been read. Its file must stay open until it has been decoded."""

    is_grey: bool
    may_be_transparent: bool
    profile: bytes | CodePoints | None = None
    software: str | None = None
    takes_window = False

    @abstractmethod
    def size(self) -> Size:
        """Return the size that it will have once cropped and upright, as far as the header tells."""

    @abstractmethod
    def decode(self, window: Window | None) -> Image.Image:
        """Return the first frame, cropped and upright, with 8 bits a sample in the file's own colours."""


class Plain(Picture):
    """A picture that Pillow reads rightly."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self.is_grey = _is_grey(image)
        self.may_be_transparent = image.has_transparency_data
        self.profile = image.info.get("icc_profile")
        self.software = image.info.get("Software")

    def size(self) -> Size:
        return upright_size(self.image.size, header_orientation(self.image))

    def decode(self, window: Window | None) -> Image.Image:
        image = loaded_upright(self.image)
        if image.mode == "RGBA" and image.format in ("TGA", "BMP") and image.getchannel("A").getbbox() is None:
            return image.convert("RGB")  # many programs write a fourth byte of 0 and mean nothing by it
        return image


class Deep(Picture):
    """A picture whose samples we scale ourselves. It takes a window unless they are unsigned and fit in a byte."""

    takes_window = True
    stored_size: tuple[int, int]
    orientation = 1

    @abstractmethod
    def samples(self) -> Samples: ...

    def size(self) -> Size:
        return upright_size(self.stored_size, self.orientation)

    def decode(self, window: Window | None) -> Image.Image:
        return upright(self.samples().to_8_bits(window if self.takes_window else None), self.orientation)


def _is_grey(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        palette = image.getpalette() or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return Image.getmodebase(image.mode) == "L"


def check_pixel_count(count: int) -> None:
    """For the formats whose header Pillow does not see."""
    if count > MAX_PIXELS:
        raise Image.DecompressionBombError


def orientation_of(image: Image.Image) -> int:
    """Return the EXIF orientation. For a PNG that may take decoding it."""
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:  # a viewer shows a picture whose EXIF block is damaged
        return 1


def header_orientation(image: Image.Image) -> int:
    """A TIFF has no such block, and Pillow gives its size upright already."""
    return orientation_of(image) if "exif" in image.info else 1


def upright_size(size: tuple[int, int], orientation: int) -> Size:
    return Size(size[1], size[0]) if orientation in _ON_ITS_SIDE else Size(*size)


def loaded_upright(image: Image.Image) -> Image.Image:
    image.load()
    with contextlib.suppress(Exception):  # as in orientation_of
        ImageOps.exif_transpose(image, in_place=True)
    return image


def upright(image: Image.Image, orientation: int) -> Image.Image:
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return loaded_upright(image)
