"""Count the launches, bytes and FLOP of an average iteration on one GPU, beside NVIDIA's. No GPU is needed.

The optimisers and the host's own time are left out on both sides. The times are a model, not measurements.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from stylegan2ada_bmc.cli.command import Command
from stylegan2ada_bmc.cli.flags import flag, options
from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.config.shape import DatasetInfo
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.runtime.console import format_table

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


def describe_scaling(counts: dict[int, Count]) -> str:
    """`counts` are of one process, by the number of GPUs that share the batch."""
    alone, rows = model.iteration_seconds(counts[1]), []
    for gpus, count in counts.items():
        working, exchanging = model.iteration_seconds(count), model.exchange_seconds(count, gpus)
        times = [f"{1000 * working:.1f}", f"{1000 * exchanging:.1f}", f"{alone / (working + exchanging):.1f}x"]
        rows.append([str(gpus), str(count.pass_size), *times])
    heading = f"Several GPUs all-reduce {counts[1].exchanged_bytes / 1e6:.0f} MB an iteration. Modelled:"
    return "\n".join([heading, format_table(["GPUs", "pass", "work, ms", "all-reduce, ms", "speed"], rows)])


def _count_ours(asked: Settings, info: DatasetInfo) -> Count:
    settings = resolve(asked, info.resolution)
    if "batch_gpu" not in asked.given:
        settings = sides.as_on_a_card(settings, info, model.CARD_BYTES)
    return sides.ours(settings, info)


@click.command(cls=Command, help=__doc__)
@options(
    flag("--cfg", click.Choice(list(RESOLUTIONS)), "The preset, at its own resolution.", default="cifar"),
    flag("--batch-gpu", click.IntRange(1), "Both sides' passes.  [default: what each would take on an H100]"),
    flag("--operations", click.IntRange(0), "Also list so many of the dearest operations.", default=0),
    click.option("--gpus", type=click.IntRange(2), multiple=True, help="Also model so many GPUs. May be repeated."),
    peer_flag,
)
def command(
    cfg: str, batch_gpu: int | None, operations: int, gpus: tuple[int, ...], checkouts: tuple[Path, ...]
) -> None:
    if any(name_of(checkout) != "stylegan2-ada-pytorch" for checkout in checkouts):
        raise InputError("Of NVIDIA's tools, only stylegan2-ada-pytorch can be counted.")
    resolution = RESOLUTIONS[cfg]
    info = DatasetInfo(count=1, width=resolution, height=resolution, channels=3, label_dim=0)
    asked = Settings(cfg=cfg, data="none")
    if batch_gpu:
        asked = asked.override(batch_gpu=batch_gpu)
    counts = {number: _count_ours(asked.override(gpus=number), info) for number in (1, *gpus)}
    click.echo(describe("ours", counts[1], operations))
    if gpus:
        click.echo("\n" + describe_scaling(counts))
    for checkout in checkouts:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            count = apart.submit(sides.theirs, checkout, resolve(asked, resolution), info).result()
        click.echo("\n" + describe(name_of(checkout), count, operations))
