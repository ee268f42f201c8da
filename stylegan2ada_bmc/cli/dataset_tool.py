"""dataset_tool.py's flags."""

import os
from pathlib import Path

import click
from click import Choice, IntRange

from .command import Command
from .flags import flag, switch
from .values import UserPath


@click.command("dataset_tool", cls=Command)
@flag("--source", UserPath(), "The pictures to convert.", metavar="PATH", required=True)
@flag("--dest", UserPath(path_type=Path), "A .zip, or a new or empty folder.", required=True)
@flag("--max-images", IntRange(1), "Take only the first so many.")
@flag("--transform", Choice(["none", "center-crop", "center-crop-wide"]), "How to crop.", default="none")
@flag("--width", IntRange(1), "The output's width, a power of two.")
@flag("--height", IntRange(1), "The output's height.  [default: the width]")
@flag("--resize-filter", Choice(["lanczos", "box"]), "Published FFHQ-256 results use box.", default="lanczos")
@flag("--labels", Choice(["stored", "folders"]), "The source's own labels, or its folder names.", default="stored")
@flag("--workers", IntRange(1, 256), "Processes that decode and resize.  [default: one per core, up to 16]")
@switch("--overwrite", "Replace the archive or data set at --dest.")
@switch("--skip-unreadable", "Go on even if over a tenth of the pictures cannot be read.")
def dataset_tool(
    source: str,
    dest: Path,
    max_images: int | None,
    transform: str,
    width: int | None,
    height: int | None,
    resize_filter: str,
    labels: str,
    workers: int | None,
    overwrite: bool,
    skip_unreadable: bool,
) -> None:
    """Convert pictures to a data set that this tool and NVIDIA's both train on.

    The source is a folder or zip of pictures, an LSUN LMDB folder, cifar-10-python.tar.gz,
    train-images-idx3-ubyte.gz, ImageNet-32's batches (their folder or zip), or a name such as cifar10.

    \b
    python dataset_tool.py --source=photos --dest=photos.zip --transform=center-crop --width=256 --height=256
    """
    from ..config.shape import Size
    from ..data.catalogue import open_source
    from ..data.convert import convert
    from ..data.fit import Fit, Method

    methods: dict[str, Method] = {"none": "stretch", "center-crop": "crop", "center-crop-wide": "lsun-wide"}
    side = width or height
    fit = Fit(methods[transform], Size(side, height or side) if side else None, resize_filter)
    fit.check_trainable()
    workers = workers or min(os.cpu_count() or 1, 16)
    convert(
        open_source(source),
        dest,
        fit,
        max_images,
        labels == "folders",
        workers,
        overwrite,
        skip_unreadable,
    )
