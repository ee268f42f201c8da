"""The flags of generate.py, style_mixing.py and projector.py."""

import logging
from pathlib import Path
from typing import Any

import click
from click import IntRange

from ..config.fields import MAX_SEED
from ..errors import InputError
from .command import Command
from .flags import flag, switch
from .sampling_flags import Moves, Seeds, network_flags, style_flags, take_sampler, work_flags, zoom_flag
from .setting_flags import weights_flag
from .values import Numbers, UserPath

log = logging.getLogger(__name__)


@click.command(cls=Command)
@network_flags
@flag("--seeds", Seeds(), "One image for each seed, and for each row of a W file: 0,2-4,me.npz.")
@style_flags
@flag("--projected-w", UserPath(dir_okay=False, path_type=Path), "Render this W file, instead of seeds.")
@flag("--move", Moves(), "Move along principal directions, by standard deviations: 0:2,3:-1.5.")
@flag("--styles", Numbers(), "The layers that --move changes.  [default: all]")
@switch("--grid", "Also write grid.png, with all the images.")
@switch("--video", "Also write interpolation.mp4, a loop through the images.")
@flag("--frames", IntRange(1, 100_000), "Video frames from one image to the next, at 30 a second.", default=60)
@zoom_flag
@work_flags
def generate(seeds: list[int | Path] | None, projected_w: Path | None, **values: Any) -> None:
    """Make images with a trained network.

    \b
    python generate.py --network=training-runs/RUN --seeds=0-15 --grid=1 --video=1 --outdir=out
    """
    if projected_w:
        if seeds:
            log.warning("--seeds is ignored, because --projected-w is given. For both, put the file in --seeds.")
        seeds = [projected_w]
    if not seeds:
        raise InputError("Give --seeds or --projected-w.")
    from .. import sampling

    sampler = take_sampler(values)
    sampling.generate(sampler, seeds, **values)


@click.command("style_mixing", cls=Command)
@network_flags
@flag("--rows", Seeds(), "The seeds or W files down the side.", required=True)
@flag("--cols", Seeds(), "The seeds or W files along the top.", required=True)
@flag("--styles", Numbers(), "The layers that come from the column.  [default: 0-6 at 1024 pixels, 0-2 at 32]")
@style_flags
@work_flags
def style_mixing(**values: Any) -> None:
    """Make a table of images that mix the styles of two seeds."""
    from .. import sampling

    sampler = take_sampler(values)
    sampling.mix_styles(sampler, **values)


@click.command(cls=Command)
@network_flags
@flag("--target", UserPath(path_type=Path), "The picture to match, or a folder of them.", required=True)
@flag("--space", click.Choice(["w", "w+"]), "One w for all layers, or one for each, which comes closer.", default="w")
@flag("--num-steps", IntRange(1, 1_000_000), "Steps of descent.", default=1000)
@flag("--seed", IntRange(0, MAX_SEED), "The seed of the noise.", default=303)
@flag("--save-video", bool, "Write proj.mp4, of the descent.", default=True)
@weights_flag
@work_flags
def projector(metric_weights: Any, **values: Any) -> None:
    """Find the w with which a network comes closest to a picture."""
    from .. import sampling

    sampler = take_sampler(values)
    sampling.project(sampler, metric_weights=dict(metric_weights or ()), **values)
