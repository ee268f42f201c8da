"""The flags of `compare` and `sweep`."""

import sys
from pathlib import Path
from typing import Any

import click

from ..config.controllers import Controllers
from ..study.recipes import RECIPES
from .command import Command
from .flags import flag, given, options, outdir_overwrite_flag, switch
from .setting_flags import FLAGGED, overriding_flag
from .values import Numbers, Real, UserPath

CONTROLLER_FLAGS = [name for name in FLAGGED if name in Controllers.model_fields]
_FOLDER = UserPath(exists=True, file_okay=False, path_type=Path)


@click.command(cls=Command)
@click.argument("runs", nargs=-1, required=True, type=_FOLDER)
@flag("--metric", str, "The result to rank by.  [default: one that the runs measured as they trained]", metavar="NAME")
@flag("--baseline", _FOLDER, "A run of the setting to compare with.  [default: the first without a controller]")
@flag("--target", Real(-1e12, 1e12), "Count the images needed to reach this score.  [default: the baseline's]")
@flag("--kimg", Real(0, 1e9, min_open=True), "Compare here, unfinished runs too.  [default: the finished runs' budget]")
@switch("--best", "Take each run's best score, not its last.")
@flag("--outdir", UserPath(file_okay=False, path_type=Path), "Where the page, tables and figures go.", default=".")
@outdir_overwrite_flag
def compare(
    runs: tuple[Path, ...],
    metric: str | None,
    baseline: Path | None,
    target: float | None,
    kimg: float | None,
    best: bool,
    outdir: Path,
    overwrite: bool,
) -> None:
    """Compare RUNS: run directories, ours or NVIDIA's, or folders of them."""
    from ..study import comparison
    from ..study.report import write_report
    from ..study.runs import find_runs

    write_report(comparison.compare(find_runs(list(runs)), metric, baseline, target, best, kimg), outdir, overwrite)


class _ListOf(click.ParamType):
    name = "list"

    def __init__(self, kind: click.ParamType) -> None:
        self.kind = kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[Any]:
        return [self.kind.convert(part.strip(), param, ctx) for part in value.split(",")]


@click.command(cls=Command)
@flag("--recipe", click.Choice(list(RECIPES)), "One of the papers' tables: its settings, gains and published figures.")
@flag("--seeds", Numbers(), "Every setting runs on each of these.", default="0-2")
@outdir_overwrite_flag
@click.option("-n", "--dry-run", is_flag=True, help="Check and print the settings, and stop.")
@options(*map(overriding_flag, FLAGGED))
def sweep(recipe: str | None, seeds: list[int], seed: int | None, dry_run: bool, overwrite: bool, **flags: Any) -> None:
    """Train a baseline and every combination of the controllers' flags, which take lists, and compare them.

    The same command carries on after an interruption. Runs and report go to --outdir, by default sweeps/<name>.

    \b
    stylegan2ada-bmc sweep --cfg=dcgan --data=cifar10 --bmc-rho1=0.1,1 --bmc-rho2=0.01 --seeds=0-3
    """
    from ..study import sweep

    lists = given({name: flags.pop(name) for name in CONTROLLER_FLAGS})
    if number := sweep.sweep(given(flags), lists, seeds if seed is None else [seed], recipe, dry_run, overwrite):
        sys.exit(128 + number)


for _parameter in sweep.params:
    if _parameter.name in CONTROLLER_FLAGS:
        _parameter.type, _parameter.metavar = _ListOf(_parameter.type), "LIST"
