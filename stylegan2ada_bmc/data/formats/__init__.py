"""Picture formats. Pillow reads them, except where it would lose or misread what a camera or an instrument wrote."""

from typing import IO

from PIL import Image

from . import heif, jpeg2000, netpbm, png, tiff
from .picture import Picture, Plain

# Only formats that Pillow decodes itself: for PostScript it would run the file through an interpreter.
_PILLOW_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "AVIF", "TGA")


def open_picture(file: IO[bytes]) -> Picture:
    """Read the header only. The content decides the format, whatever the file's name."""
    start = file.read(64)
    file.seek(0)
    if heif.is_heic(start):
        return heif.Heic(file)
    if start.startswith(tiff.SIGNATURES):
        return tiff.opened(file)
    image = Image.open(file, formats=_PILLOW_FORMATS)
    if image.format == "PNG":
        return png.opened(image, file, start)
    if image.format == "PPM":
        return netpbm.opened(image, file)
    if image.format == "JPEG2000":
        return jpeg2000.opened(image, file)
    if image.format == "AVIF":
        return heif.Avif(image, file)
    return Plain(image)
