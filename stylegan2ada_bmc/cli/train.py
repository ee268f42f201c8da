"""train.py. Its flags are the fields of Settings, and these three."""

import sys
from pathlib import Path
from typing import Any

import click

from .flags import flag, given, options
from .setting_flags import FLAGGED, SectionedCommand, overriding_flag
from .values import UserPath

request_flags = options(
    flag(
        "--config",
        UserPath(path_type=Path),
        "Settings that the other flags override: a TOML or JSON file with their names as keys, or a run to repeat.",
        metavar="PATH",
    ),
    flag(
        "--controller controllers",
        str,
        "Add a Controller of your own: mine.py:Class or module:Class, and then any :option=1,other=2. May be repeated.",
        metavar="CODE",
        multiple=True,
    ),
    click.option("-n", "--dry-run", is_flag=True, help="Check and print the settings, and stop."),
)


@click.command(cls=SectionedCommand)
@request_flags
@options(*map(overriding_flag, FLAGGED))
def train(config: Path | None, controllers: tuple[str, ...], dry_run: bool, **flags: Any) -> None:
    """Train a GAN. Where no default is shown, it is the preset's.

    \b
    python train.py --cfg=demo
    python train.py --cfg=cifar --bmc-rho1=0.1 --bmc-rho2=0.01
    python train.py --data=pictures.zip --gpus=2 --mirror=1 --nf-lambda=0.2
    """
    from ..run import launch
    from ..run.request import gather

    settings, plugins = gather(given(flags), config, controllers)
    if number := launch.train(settings, plugins, dry_run=dry_run).signal:
        sys.exit(128 + number)
