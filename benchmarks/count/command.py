"""Count the launches, bytes and FLOP of an average iteration on one GPU, beside NVIDIA's. No GPU is needed.

The optimisers and the host's own time are left out on both sides. The times are a model, not measurements.
"""

from functools import partial
from pathlib import Path

import click

from stylegan2ada_bmc.cli.command import Command
from stylegan2ada_bmc.cli.flags import flag, options
from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.config.shape import DatasetInfo
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.runtime.console import format_table
from stylegan2ada_bmc.runtime.launchers import run_apart

from ..checkouts import name_of, peer_flag
from . import model, sides
from .tally import Count, Work

RESOLUTIONS = {"cifar": 32, "paper256": 256, "paper512": 512, "paper1024": 1024}


def _cells(work: Work) -> list[str]:
    return [f"{work.launches:,.0f}", f"{work.bytes / 1e9:.1f}", f"{work.flop / 1e12:.2f}"]


def describe(side: str, count: Count, operations: int) -> str:
    kinds = {kind: (model.iteration_seconds(count, kind), work) for (kind,), work in count.by("kind").items()}
    by_time = sorted(kinds, key=lambda kind: -kinds[kind][0])
    rows = [[kind, *_cells(kinds[kind][1]), f"{1000 * kinds[kind][0]:.1f}"] for kind in by_time]
    rows.append(["all", *_cells(count.total), f"{1000 * model.iteration_seconds(count):.1f}"])
    heading = f"{side}: passes of {count.pass_size}, {count.host_waits:.0f} host waits"
    parts = [heading, format_table(["", "launches", "GB", "TFLOP", "modelled ms"], rows)]
    if operations:
        each = count.by("kind", "name")
        for order in ("launches", "bytes"):
            most = sorted(each, key=lambda key: -getattr(each[key], order))[:operations]
            rows = [[": ".join(key), *_cells(each[key])] for key in most]
            parts.append(format_table([f"most {order}", "launches", "GB", "TFLOP"], rows))
    return "\n".join(parts)


@click.command(cls=Command, help=__doc__)
@options(
    flag("--cfg", click.Choice(list(RESOLUTIONS)), "The preset, at its own resolution.", default="cifar"),
    flag("--batch-gpu", click.IntRange(1), "The size of our passes. NVIDIA's are always the preset's."),
    flag("--operations", click.IntRange(0), "Also list so many of the dearest operations.", default=0),
    peer_flag,
)
def command(cfg: str, batch_gpu: int | None, operations: int, checkouts: tuple[Path, ...]) -> None:
    if any(name_of(checkout) != "stylegan2-ada-pytorch" for checkout in checkouts):
        raise InputError("Of NVIDIA's tools, only stylegan2-ada-pytorch can be counted.")
    resolution = RESOLUTIONS[cfg]
    info = DatasetInfo(count=1, width=resolution, height=resolution, channels=3, label_dim=0)
    preset = Settings(cfg=cfg, data="none")
    asked = preset.override(batch_gpu=batch_gpu) if batch_gpu else preset
    click.echo(describe("ours", sides.ours(resolve(asked, resolution), info), operations))
    for checkout in checkouts:
        count = run_apart(partial(sides.theirs, checkout, resolve(preset, resolution), info))
        click.echo("\n" + describe(name_of(checkout), count, operations))
