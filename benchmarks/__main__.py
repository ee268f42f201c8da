"""python -m benchmarks, from the root of the checkout."""

import sys
from pathlib import Path
from typing import Any

import click

from stylegan2ada_bmc.cli.command import CONTEXT, Command
from stylegan2ada_bmc.cli.flags import flag, options
from stylegan2ada_bmc.cli.values import Real
from stylegan2ada_bmc.devices import choose_device

from . import check, iterations, kernels, machine, overheads
from .race import Track

_track_flags = options(
    flag("--device", str, "cuda, mps or cpu. auto is the first of these that exists.", default="auto"),
    flag("--patience", Real(1, 1e6), "Drop a contender that is silent for so many seconds.  [default: never]"),
    flag("--threads", click.IntRange(1, 1024), "CPU threads for each contender.", default=1),
)
_peer_flag = flag(
    "--peer checkouts",
    click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    "A checkout of stylegan2-ada-pytorch or stylegan3. May be repeated.",
    multiple=True,
)
_work_flag = flag("--work", click.Choice(list(iterations.WORKS)), "The networks and the batch.", default="narrow")


def _track(device: str, threads: int, patience: float | None) -> Track:
    track = Track(choose_device(device), threads, patience)
    click.echo(machine.describe(track))
    return track


@click.group(context_settings=CONTEXT)
def main() -> None:
    """Speed, as ratios within one run. Leave the machine otherwise idle."""


@main.command("iterations", cls=Command, help=iterations.__doc__)
@options(_work_flag, _peer_flag, _track_flags)
def _iterations(work: str, checkouts: tuple[Path, ...], **flags: Any) -> None:
    click.echo(iterations.compare(iterations.WORKS[work], checkouts, _track(**flags)))


@main.command("kernels", cls=Command, help=kernels.__doc__)
@options(_peer_flag, _track_flags)
def _kernels(checkouts: tuple[Path, ...], **flags: Any) -> None:
    click.echo(kernels.compare(checkouts, _track(**flags)))


@main.command("overheads", cls=Command, help=overheads.__doc__)
@options(_work_flag, _track_flags, flag("--data", str, "Real data, in place of 256 drawn pictures.", metavar="PATH"))
def _overheads(work: str, data: str | None, **flags: Any) -> None:
    click.echo(overheads.compare(iterations.WORKS[work], _track(**flags), data))


@main.command("check", cls=Command, help=check.__doc__)
@_peer_flag
@flag("--device", str, "The device to check.", default="cuda")
@flag("--minutes", Real(0.01, 600), "Whatever is not done by then is reported as such.", default=9.5)
@flag("--outdir", click.Path(file_okay=False, path_type=Path), "Where the report goes.", default="gpu-check")
def _check(checkouts: tuple[Path, ...], device: str, minutes: float, outdir: Path) -> None:
    passed = check.run(Track(choose_device(device), 1), checkouts, 60 * minutes, outdir.absolute())
    click.echo(f"The report is {outdir / check.REPORT}")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
