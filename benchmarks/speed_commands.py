"""The commands that time things."""

from pathlib import Path
from typing import Any

import click

from stylegan2ada_bmc.cli.command import Command
from stylegan2ada_bmc.cli.flags import flag, options
from stylegan2ada_bmc.cli.values import Real, UserPath
from stylegan2ada_bmc.runtime.devices import choose_device

from . import inference, iterations, kernels, machine, overheads, profile
from .checkouts import peer_flag
from .race import Track

_track_flags = options(
    flag("--device", str, "cuda, mps or cpu. auto is the first of these that exists.", default="auto"),
    flag("--patience", Real(1, 1e6), "Drop a contender that is silent for so many seconds.  [default: never]"),
    flag("--threads", click.IntRange(1, 1024), "CPU threads for each contender.", default=1),
    click.option("--small", is_flag=True, help="Rehearse on tiny sizes, whose times mean nothing."),
)
_work_flag = flag("--work", click.Choice(list(iterations.WORKS)), "The networks and the batch.", default="narrow")


def _track(device: str, threads: int, patience: float | None, small: bool) -> Track:
    track = Track(choose_device(device), threads, patience, small)
    click.echo(machine.describe(track))
    return track


def _work(name: str, track: Track) -> iterations.Work:
    return iterations.WORKS[name].made_small() if track.small else iterations.WORKS[name]


@click.command(cls=Command, help=iterations.__doc__)
@options(_work_flag, peer_flag, _track_flags)
def time_iterations(work: str, checkouts: tuple[Path, ...], **flags: Any) -> None:
    track = _track(**flags)
    click.echo(iterations.compare(_work(work, track), checkouts, track))


@click.command(cls=Command, help=inference.__doc__)
@options(
    _work_flag,
    peer_flag,
    _track_flags,
    flag("--samples", click.IntRange(16), "Pictures in a lap of the metric.  [default: 4096 on CUDA, else 256]"),
)
def time_inference(work: str, checkouts: tuple[Path, ...], samples: int | None, **flags: Any) -> None:
    track = _track(**flags)
    click.echo(inference.compare(_work(work, track), checkouts, track, samples))


@click.command(cls=Command, help=kernels.__doc__)
@options(peer_flag, _track_flags)
def time_kernels(checkouts: tuple[Path, ...], **flags: Any) -> None:
    click.echo(kernels.compare(checkouts, _track(**flags)))


@click.command(cls=Command, help=overheads.__doc__)
@options(
    _work_flag, _track_flags, flag("--data", UserPath(), "Real data, in place of 256 drawn pictures.", metavar="PATH")
)
def time_overheads(work: str, data: str | None, **flags: Any) -> None:
    track = _track(**flags)
    click.echo(overheads.compare(_work(work, track), track, data))


@click.command(cls=Command, help=profile.__doc__)
@options(_work_flag, _track_flags)
def show_profile(work: str, **flags: Any) -> None:
    track = _track(**flags)
    click.echo(profile.describe(_work(work, track), track))
