"""Decodes a picture as a viewer would show it, to 8-bit grey, sRGB or RGBA."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from ..config.shape import Size
from ..errors import InputError
from . import colour, transparency
from .fit import Fit, Method, planes_of
from .formats import open_picture
from .formats.picture import MAX_PIXELS, Picture
from .samples import Window

# The last row cannot be decoded, but is pictures all the same, and so is reported instead of ignored.
EXTENSIONS = (
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".avif", ".heic", ".heif", ".hif", ".tga"),
    *(".jxl", ".psd"),
)
_STRAIGHT_MODES = {"La": "LA", "RGBa": "RGBA"}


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
    except ModuleNotFoundError as error:
        raise InputError(f"{name} needs the package {error.name}, which is not installed.") from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # decoders raise all sorts on damaged data
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise Unreadable(reason or type(error).__name__) from error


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


def as_shown(picture: Picture, keep_alpha: bool = False, window: Window | None = None) -> Image.Image:
    """Return the picture in mode L or RGB, over white. With `keep_alpha`, one that is not all opaque is in RGBA."""
    image, alpha = picture.decode(window), None
    mode = "L" if picture.is_grey else "RGB"
    if image.has_transparency_data:
        if image.mode in _STRAIGHT_MODES:
            image = image.convert(_STRAIGHT_MODES[image.mode])
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode != "CMYK":
        image = image.convert(mode)
    image = colour.to_srgb(image, picture.profile).convert(mode)
    if alpha is None or alpha.getextrema() == (255, 255):
        return image
    return transparency.joined(image, alpha) if keep_alpha else transparency.over_white(image, alpha)
