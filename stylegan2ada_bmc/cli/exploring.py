"""The flags of blend, directions, nearest and explore."""

from pathlib import Path
from typing import Any

import click
from click import IntRange

from .command import Command
from .flags import flag, given, network_flag, switch
from .sampling_flags import Seeds, network_flags, prepare_ops, style_flags, take_sampler, work_flags, zoom_flag
from .setting_flags import machine_flags, weights_flag
from .values import Numbers, Real, UserPath


@click.command(cls=Command)
@flag("--coarse", UserPath(), "The network that gives the layout.", metavar="PATH", required=True)
@flag("--fine", UserPath(), "The network that gives texture and colour.", metavar="PATH", required=True)
@flag("--resolution", str, "The last block from --coarse, such as 16 or 24x16.", metavar="SIZE", required=True)
@flag("--share", Real(0, 1), "How far the blocks above it go towards --fine.", default=1.0)
@flag("--dest", UserPath(dir_okay=False, path_type=Path), "The .safetensors file to write.", required=True)
@switch("--overwrite", "Replace the file at --dest, if there is one.")
def blend(**values: Any) -> None:
    """Blend a network with one that was fine-tuned from it.

    \b
    stylegan2ada-bmc blend --coarse=ffhq256 --fine=training-runs/RUN --resolution=16 --dest=blend.safetensors
    """
    from .. import sampling

    sampling.blend(**values)


@click.command(cls=Command)
@network_flags
@flag("--seeds", Seeds(), "One table for each seed, and for each row of a W file.", default="0")
@flag("--directions", Numbers(), "The table's rows. W varies most along direction 0.  [default: 0-7]")
@flag("--distance", Real(0, 100), "How far to go each way, in standard deviations.", default=2.0)
@flag("--steps", IntRange(2, 1000), "The table's columns.", default=7)
@flag("--styles", Numbers(), "The layers that move.  [default: all]")
@style_flags
@switch("--video", "Also write a loop that swings along each direction.")
@flag("--frames", IntRange(1, 100_000), "The loop's frames, at 30 a second.", default=120)
@zoom_flag
@work_flags
def directions(**values: Any) -> None:
    """Find the principal directions of W, and show what each does."""
    from .. import sampling

    sampler = take_sampler(values)
    sampling.show_directions(sampler, **values)


@click.command(cls=Command)
@network_flags
@flag("--seeds", Seeds(), "The samples.", default="0-15")
@flag("--data", UserPath(), "The training pictures.  [default: those of the network's run]", metavar="PATH")
@flag("--neighbours", IntRange(1, 100), "Training pictures for each sample.", default=4)
@flag("--by", click.Choice(["lpips", "pixels"]), "The distance. Only lpips needs a download.", default="lpips")
@style_flags
@weights_flag
@work_flags
def nearest(metric_weights: Any, **values: Any) -> None:
    """Show the training pictures nearest to each sample, to see whether they have been memorised."""
    from .. import sampling

    sampler = take_sampler(values)
    sampling.nearest(sampler, metric_weights=dict(metric_weights or ()), **values)


@click.command(cls=Command)
@network_flag
@flag("--class classes", str, "The class or the vector to begin with.", metavar="CLASS")
@flag("--port", IntRange(0, 65535), "The port on 127.0.0.1. With 0, any that is free.", default=7860)
@machine_flags
def explore(ops: str | None, **values: Any) -> None:
    """Browse seeds, classes, truncation, mixing and directions across a run's snapshots, on a local page."""
    from .. import sampling

    prepare_ops(ops, values["device"])
    sampling.explore(**given(values))
