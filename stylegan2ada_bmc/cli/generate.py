"""generate.py's flags."""

import logging
from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from .common import Command, Numbers, Real, flag, given, machine_flags

log = logging.getLogger(__name__)


@click.command(cls=Command)
@flag("--network", str, "A snapshot: a file or a URL.", metavar="PATH", required=True)
@flag("--outdir", click.Path(file_okay=False, path_type=Path), "Where to write the images.", required=True)
@flag("--seeds", Numbers(), "One image for each, such as 0,2-4.")
@flag("--trunc", Real(-100, 100), "Truncation psi: lower is more typical and less varied.", default=1.0)
@flag("--class class_index", click.IntRange(0), "The class, for a conditional network.")
@flag("--noise-mode", click.Choice(["const", "random", "none"]), "The layers' noise.", default="const")
@flag(
    "--projected-w",
    click.Path(dir_okay=False, path_type=Path),
    "Render the w in this .npz, instead of seeds.",
)
@machine_flags
def generate(outdir: Path, seeds: list[int] | None, projected_w: Path | None, **choices: Any) -> None:
    """Make images with a trained network.

    \b
    python generate.py --network=network-snapshot-000040.safetensors --seeds=0-15 --outdir=out
    """
    if not (seeds or projected_w):
        raise InputError("Give --seeds or --projected-w.")
    from ..sampling import generate
    from ..sampling.sampler import Sampler

    sampler = Sampler(**given(choices))
    if projected_w:
        if seeds:
            log.warning("--seeds is ignored, because --projected-w is given.")
        generate.from_projection(sampler, projected_w, outdir)
    elif seeds:
        generate.from_seeds(sampler, seeds, outdir)
