"""dataset_tool.py's flags."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click
from click import Choice, IntRange

from ..config.shape import MAX_SIDE, Size
from ..errors import InputError
from .command import Command
from .flags import flag, switch
from .values import UserPath

if TYPE_CHECKING:
    from ..data.fit import Method

_TRANSFORMS: "dict[str, Method]" = {"none": "stretch", "center-crop": "crop", "center-crop-wide": "wide"}


class _Size(click.ParamType):
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Size:
        try:
            size = Size.of(value)
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)
        if min(size) < 1 or max(size) > MAX_SIDE:
            self.fail(f"{size} has a side that is not from 1 to {MAX_SIDE}.", param, ctx)
        return size


class _Window(click.ParamType):
    name = "low,high"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float, float]:
        try:
            low, high = map(float, value.split(","))
        except ValueError:
            self.fail(f"{value!r} is not two numbers, such as 7200,7500.", param, ctx)
        if not 0 < high - low < math.inf:
            self.fail(f"{value!r} must be finite, with the lower value first.", param, ctx)
        return low, high


@click.command("dataset_tool", cls=Command)
@flag("--source", UserPath(), "The pictures to convert.", metavar="PATH", required=True)
@flag("--dest", UserPath(path_type=Path), "A .zip, or a new or empty folder.", required=True)
@flag("--max-images", IntRange(1), "Take only the first so many.")
@flag("--resolution", _Size(), "Resize the pictures to a square, such as 256, or to 768x512, width first.")
@flag("--fit", Choice(["crop", "pad"]), "How a picture of other proportions meets the size.  [default: crop]")
@flag("--width", IntRange(1, MAX_SIDE), "The output's width. A square by --width is stretched unless --fit is given.")
@flag("--height", IntRange(1, MAX_SIDE), "The output's height.  [default: the width]")
@flag("--transform", Choice(list(_TRANSFORMS)), "NVIDIA's ways to crop, in place of --fit. none stretches.")
@flag("--resize-filter", Choice(["lanczos", "box"]), "Published FFHQ-256 results use box.", default="lanczos")
@switch("--alpha", "Keep the pictures' transparency, and write RGBA.")
@flag("--window", _Window(), "The values of deep pictures that become black and white.  [default: chosen from them]")
@flag("--labels", Choice(["stored", "folders"]), "The source's own labels, or its folder names.", default="stored")
@flag("--workers", IntRange(1, 256), "Processes that decode and resize.  [default: one per core, up to 16]")
@switch("--overwrite", "Replace the archive or data set at --dest.")
@switch("--skip-unreadable", "Go on even if over a tenth of the pictures cannot be read.")
def dataset_tool(
    source: str,
    dest: Path,
    max_images: int | None,
    resolution: Size | None,
    fit: Literal["crop", "pad"] | None,
    width: int | None,
    height: int | None,
    transform: str | None,
    resize_filter: str,
    alpha: bool,
    window: tuple[float, float] | None,
    labels: str,
    workers: int | None,
    overwrite: bool,
    skip_unreadable: bool,
) -> None:
    """Convert pictures to a data set in NVIDIA's layout.

    The source is a folder or zip of pictures, an LSUN LMDB folder, cifar-10-python.tar.gz,
    train-images-idx3-ubyte.gz, ImageNet-32's batches (their folder or zip), or a name such as cifar10.

    \b
    python dataset_tool.py --source=photos --dest=photos.zip --resolution=256
    python dataset_tool.py --source=sprites --dest=sprites.zip --resolution=48x32 --fit=pad --alpha=1
    """
    from ..data.catalogue import open_source
    from ..data.convert import convert
    from ..data.fit import Fit

    size = _size(resolution, width, height)
    fitting = Fit(_method(fit, transform, size, by_sides=resolution is None), size, resize_filter)
    fitting.check_trainable()
    convert(
        open_source(source),
        dest,
        fitting,
        max_images,
        labels == "folders",
        workers or min(os.cpu_count() or 1, 16),
        overwrite,
        skip_unreadable,
        alpha,
        window,
    )


def _size(resolution: Size | None, width: int | None, height: int | None) -> Size | None:
    side = width or height
    if side and resolution:
        raise InputError("Give --resolution, or --width and --height, but not both.")
    return Size(side, height or side) if side else resolution


def _method(fit: "Method | None", transform: str | None, size: Size | None, by_sides: bool) -> "Method":
    if fit and transform:
        raise InputError("Give --fit or --transform, but not both.")
    if size is None:
        if fit or transform not in (None, "none"):
            given = f"--fit={fit}" if fit else f"--transform={transform}"
            raise InputError(f"{given} needs --width and --height, or --resolution.")
        return "crop"
    if transform == "center-crop-wide" and size.height > size.width:
        raise InputError("--transform=center-crop-wide needs a height no greater than the width.")
    if transform:
        return _TRANSFORMS[transform]
    if fit:
        return fit
    return "stretch" if by_sides and size.width == size.height else "crop"  # a line written for NVIDIA's tool stretches
