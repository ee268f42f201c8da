"""Decodes a picture as a viewer would show it, to 8-bit grey or sRGB."""

import contextlib
import functools
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageCms, ImageOps

from ..config.shape import Size
from ..errors import InputError
from . import transparency
from .fit import Fit, Method, planes_of

Window = tuple[float, float]

MAX_PIXELS = 2**28
Image.MAX_IMAGE_PIXELS = MAX_PIXELS

# Only formats that Pillow decodes itself: for PostScript it would run the file through an interpreter.
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "AVIF", "TGA")
# The last row cannot be decoded, but is pictures all the same, and so is reported instead of ignored.
EXTENSIONS = (
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".avif", ".tga"),
    *(".heic", ".heif", ".jxl", ".psd"),
)


class Unreadable(Exception):
    """One picture is damaged. The message is the reason."""


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Sorts whatever goes wrong with one picture into Unreadable, or InputError for one past the limit."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about metadata, and without the file's name
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(f"{name} is past the limit of {MAX_PIXELS:,} pixels for one picture.") from error
    except Image.UnidentifiedImageError as error:
        raise Unreadable("not a picture in a supported format") from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # decoders raise all sorts on damaged data
        raise Unreadable(getattr(error, "strerror", None) or str(error) or type(error).__name__) from error


def open_picture(file: IO[bytes]) -> Image.Image:
    """Reads the header only."""
    return Image.open(file, formats=_FORMATS)


def is_grey(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        palette = image.getpalette() or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return Image.getmodebase(image.mode) == "L"


def read_fitted(
    path: Path, size: Size, channels: int, fit: Method = "crop", window: Window | None = None
) -> np.ndarray:
    """Read one file as training would. Return uint8 pixels, [channels, height, width]. Raises InputError."""
    try:
        with reading(str(path)), path.open("rb") as file:
            image = as_shown(open_picture(file), channels == 4, window)
    except Unreadable as reason:
        raise InputError(f"{path} cannot be read: {reason}.") from reason
    fitted = Fit.to(size, fit).apply(image, channels == 4)
    assert fitted is not None
    return planes_of(fitted, channels).copy()


def as_shown(image: Image.Image, keep_alpha: bool = False, window: Window | None = None) -> Image.Image:
    """Return the first frame, upright, in mode L or RGB over white, or with `keep_alpha` in RGBA if any is clear."""
    image.load()
    mode, profile = "L" if is_grey(image) else "RGB", image.info.get("icc_profile")
    with contextlib.suppress(Exception):  # a viewer shows a picture whose EXIF block is damaged
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image, window)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode != "CMYK":
        image = image.convert(mode)
    if profile and (transform := _to_srgb(profile, image.mode)):
        image = transform.apply(image)
    image = image.convert(mode)
    if alpha is None or alpha.getextrema() == (255, 255):
        return image
    return transparency.joined(image, alpha) if keep_alpha else transparency.over_white(image, alpha)


def _to_8_bits(image: Image.Image, window: Window | None) -> Image.Image:
    """Pillow's own conversion clips such samples instead of scaling them."""
    samples, white = np.asarray(image), 1 if image.mode == "F" else 65535
    if window:
        samples = ((samples - np.float64(window[0])) * (white / (window[1] - window[0]))).clip(0, white)
    if not 0 <= samples.min() <= samples.max() <= white:
        raise ValueError(f"its samples lie outside 0 to {white}")
    grey = Image.fromarray(np.rint(samples * np.float32(255 / white)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(samples != image.info["transparency"]))
    return grey


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if there is nothing to do: the profile is unreadable, is for another mode, or is sRGB."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":
        # The many sRGB profiles differ by a level of rounding, which would only disturb plain pixels.
        probe = np.indices((16, 16, 16), np.uint8).reshape(3, 64, 64).transpose(1, 2, 0) * 17
        if np.abs(np.asarray(transform.apply(Image.fromarray(probe)), int) - probe).max() <= 1:
            return None
    return transform
