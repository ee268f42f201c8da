"""The commands. They parse, call and print, and import torch only once they run."""

import click

from .calc_metrics import calc_metrics
from .command import CONTEXT
from .dataset_tool import dataset_tool
from .exploring import blend, directions, explore, nearest
from .export import export, legacy
from .info import info
from .lab import lab
from .sampling import generate, projector, style_mixing
from .study import compare, sweep
from .train import train


class _Commands(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(ctx, cmd_name.replace("-", "_"))


@click.group(
    cls=_Commands,
    commands=[
        train,
        generate,
        style_mixing,
        projector,
        blend,
        directions,
        nearest,
        explore,
        calc_metrics,
        dataset_tool,
        info,
        export,
        legacy,
        compare,
        sweep,
        lab,
    ],
    context_settings=CONTEXT,
)
@click.version_option(package_name="stylegan2ada-bmc")
def main() -> None:
    """Train StyleGAN2-ADA with control-theory stabilisers, and use the results."""
