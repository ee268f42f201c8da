"""The flags of generate.py, style_mixing.py and projector.py."""

import logging
from pathlib import Path
from typing import Any

import click
from click import IntRange

from ..config.fields import MAX_SEED
from ..errors import InputError
from .command import Command
from .flags import flag, given, network_flag, options, outdir_overwrite_flag, switch
from .setting_flags import machine_flags, weights_flag
from .values import Numbers, Real, UserPath

log = logging.getLogger(__name__)

_FILE = UserPath(dir_okay=False, path_type=Path)
_network_flags = options(
    network_flag,
    flag("--outdir", UserPath(file_okay=False, path_type=Path), "Where to write the images.", required=True),
    outdir_overwrite_flag,
    flag("--class class_index", IntRange(0), "The class, for a conditional network."),
)
_style_flags = options(
    flag("--trunc", Real(-100, 100), "Truncation psi: lower is more typical and less varied.", default=1.0),
    flag("--noise-mode", click.Choice(["const", "random", "none"]), "The layers' noise.", default="const"),
)


def _sampler(choices: dict[str, Any]) -> Any:
    from ..sampling.sampler import Sampler

    return Sampler(**given(choices))


@click.command(cls=Command)
@_network_flags
@flag("--seeds", Numbers(), "One image for each, such as 0,2-4.")
@_style_flags
@flag("--projected-w", _FILE, "Render the w in this .npz, instead of seeds.")
@switch("--grid", "Also write grid.png, with all the seeds.")
@switch("--video", "Also write interpolation.mp4, a loop through the seeds.")
@flag("--frames", IntRange(1, 100_000), "Video frames from one seed to the next, at 30 a second.", default=60)
@machine_flags
def generate(
    outdir: Path,
    seeds: list[int] | None,
    projected_w: Path | None,
    grid: bool,
    video: bool,
    frames: int,
    overwrite: bool,
    **choices: Any,
) -> None:
    """Make images with a trained network.

    \b
    python generate.py --network=network-snapshot-000032.safetensors --seeds=0-15 --grid=1 --outdir=out
    """
    if not (seeds or projected_w):
        raise InputError("Give --seeds or --projected-w.")
    if (grid or video) and projected_w:
        raise InputError("--grid and --video go with --seeds, not with --projected-w.")
    if video and len(seeds or []) < 2:
        raise InputError("--video needs at least two --seeds.")
    from ..sampling import generate

    if projected_w:
        if seeds:
            log.warning("--seeds is ignored, because --projected-w is given.")
        generate.from_projection(_sampler(choices), projected_w, outdir, overwrite)
    elif seeds:
        generate.from_seeds(_sampler(choices), seeds, outdir, grid, frames if video else 0, overwrite)


@click.command("style_mixing", cls=Command)
@_network_flags
@flag("--rows", Numbers(), "The seeds down the side.", required=True)
@flag("--cols", Numbers(), "The seeds along the top.", required=True)
@flag("--styles", Numbers(), "The layers whose styles come from the column.  [default: 0-6]")
@_style_flags
@machine_flags
def style_mixing(
    outdir: Path, rows: list[int], cols: list[int], styles: list[int] | None, overwrite: bool, **choices: Any
) -> None:
    """Make a table of images that mix the styles of two seeds."""
    from ..sampling.style_mixing import mix_styles

    mix_styles(_sampler(choices), rows, cols, styles, outdir, overwrite)


@click.command(cls=Command)
@_network_flags
@flag("--target", _FILE, "The picture to match.", required=True)
@flag("--num-steps", IntRange(1, 1_000_000), "Steps of descent.", default=1000)
@flag("--seed", IntRange(0, MAX_SEED), "The seed of the noise.", default=303)
@flag("--save-video", bool, "Write proj.mp4, of the descent.", default=True)
@weights_flag
@machine_flags
def projector(
    outdir: Path,
    target: Path,
    num_steps: int,
    seed: int,
    save_video: bool,
    metric_weights: Any,
    overwrite: bool,
    **choices: Any,
) -> None:
    """Find the w with which a network comes closest to a picture."""
    from ..sampling.projector import project

    project(_sampler(choices), target, outdir, num_steps, seed, save_video, dict(metric_weights or ()), overwrite)
