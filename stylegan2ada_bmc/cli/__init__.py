"""The commands. They parse, call and print, and import torch only once they run."""

import click

from .common import CONTEXT
from .generate import generate
from .train import train


@click.group(commands=[train, generate], context_settings=CONTEXT)
@click.version_option(package_name="stylegan2ada-bmc")
def main() -> None:
    """Train StyleGAN2-ADA with control-theory stabilisers, and use the results."""
