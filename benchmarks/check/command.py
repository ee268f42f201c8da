"""On a GPU machine: train, test, compare and time, and write a report."""

import os
import signal
import sys
import time
from pathlib import Path

import click

from ..checkouts import peer_flag
from ..paths import UserPath
from . import packages


@click.command(help=__doc__)
@peer_flag
@click.option("--steps", metavar="LIST", default="", help="Only the steps with these names.  [default: all]")
@click.option("--minutes", type=click.FloatRange(0, 600), default=9.5, show_default=True, help="The time limit.")
@click.option(
    "--outdir",
    type=UserPath(file_okay=False, path_type=Path),
    default="gpu-check",
    show_default=True,
    help="Where the report goes.",
)
@click.option("--overwrite", is_flag=True, help="Also replace files in --outdir that the check did not make.")
@click.option("--small", is_flag=True, help="Rehearse on tiny sizes, whose times mean nothing.")
def command(
    checkouts: tuple[Path, ...], steps: str, minutes: float, outdir: Path, overwrite: bool, small: bool
) -> None:
    deadline = time.monotonic() + 60 * minutes
    absent = packages.missing()
    click.echo(packages.describe(absent))
    if essential := packages.essential(absent):
        raise click.ClickException(f"Nothing was checked. First: pip install {' '.join(essential)}")

    # These import the packages.
    from stylegan2ada_bmc.errors import InputError
    from stylegan2ada_bmc.runtime.devices import choose_device

    from .. import machine
    from ..race import Track
    from .report import Report
    from .schedule import Schedule

    schedule = Schedule(checkouts, [name for name in steps.split(",") if name], absent, small)
    try:
        hardware = machine.describe(Track(choose_device("cuda"), 1))
        report = Report(outdir, f"{hardware}\n\n{packages.describe(absent)}", overwrite)
    except (InputError, OSError) as error:
        raise click.ClickException(f"Nothing was checked: {error}") from error
    click.echo(hardware)
    _prepare_environment(absent)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # an exception ends the steps too
    schedule.run(report, deadline)
    click.echo(f"{report.conclusion()} The report is {report.path}")
    sys.exit(0 if report.has_passed else 1)


def _prepare_environment(absent: list[str]) -> None:
    from stylegan2ada_bmc.storage.files import CACHE_VARIABLE

    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    os.environ["PYTHONPATH"] = os.pathsep.join([str(packages.ROOT), *inherited])  # the checkout need not be installed
    os.environ["PYTHONUNBUFFERED"] = "1"  # a step that is cut short keeps its words
    os.environ.setdefault("OMP_NUM_THREADS", "2")  # several steps share the cores
    if "platformdirs" in absent:
        os.environ.setdefault(CACHE_VARIABLE, str(packages.ROOT / "build" / "cache"))
