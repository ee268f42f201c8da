"""The flags of export, and of legacy.py, which is export under upstream's names."""

import dataclasses
import logging
from pathlib import Path

import click

from ..errors import InputError
from .command import Command
from .flags import flag, network_flag, options, switch
from .values import UserPath

log = logging.getLogger(__name__)

_TOOLS = ["stylegan2-ada-pytorch", "stylegan3"]
_DEST_HELP = "A .pkl (NVIDIA's format), .pt (rosinality's), .onnx or .safetensors file."
_CHECKOUT_HELP = "Make the pickle use the classes of this tool of NVIDIA's, and not bring its own."
_dest_flags = options(
    flag("--dest", UserPath(dir_okay=False, path_type=Path), _DEST_HELP, required=True),
    switch("--overwrite", "Replace the file at --dest, if there is one."),
)


def _export(
    network: str,
    dest: Path,
    overwrite: bool,
    checkout: str | None = None,
    generator_only: bool = False,
    force_fp16: bool = False,
) -> None:
    from ..snapshots import load_snapshot
    from ..snapshots.export_files import check_destination, write_network_file
    from ..snapshots.locate import find_file

    source = find_file(network)
    if dest.exists() and source.exists() and dest.samefile(source):
        raise InputError(f"--dest={dest} is the source itself.")
    check_destination(dest, overwrite, checkout)
    snapshot = load_snapshot(network)
    networks = {"G_ema": snapshot.networks["G_ema"]} if generator_only else snapshot.networks
    if force_fp16:
        networks = {role: stored.in_float16() for role, stored in networks.items()}
    write_network_file(dataclasses.replace(snapshot, networks=networks), dest, checkout)
    log.info(f"Wrote {dest}")


@click.command(cls=Command)
@network_flag
@_dest_flags
@switch("--generator-only", "Keep only the averaged generator, which is about a third of the file.")
@flag("--checkout", click.Choice(_TOOLS), _CHECKOUT_HELP)
def export(network: str, dest: Path, overwrite: bool, generator_only: bool, checkout: str | None) -> None:
    """Write a network for other people's tools, as an ONNX generator, or in this project's format.

    \b
    stylegan2ada-bmc export --network=network-snapshot-000032.safetensors --dest=network.pkl
    """
    _export(network, dest, overwrite, checkout, generator_only)


@click.command(cls=Command)
@flag("--source", UserPath(), "The pickle to convert.", metavar="PATH", required=True)
@_dest_flags
@flag("--force-fp16", bool, "Make the networks use float16, with the clamp that it needs.", default=False)
def legacy(source: str, dest: Path, overwrite: bool, force_fp16: bool) -> None:
    """Convert a TensorFlow pickle. The other commands read one without this step."""
    _export(source, dest, overwrite, force_fp16=force_fp16)
