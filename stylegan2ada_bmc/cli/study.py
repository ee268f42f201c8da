"""The flags of `compare` and `sweep`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ..config.settings import Settings
from ..config.sweep_file import LISTABLE, Sweep, read_sweep, split_axes
from ..study.recipes import RECIPES
from .command import Command
from .flags import Decorator, flag, given, options, outdir_overwrite_flag, switch
from .setting_flags import FLAGGED, SectionedCommand, SettingValue, overriding_flag, setting_flag
from .train import request_flags
from .values import Numbers, Real, UserPath

_FOLDER = UserPath(exists=True, file_okay=False, path_type=Path)


@click.command(cls=Command)
@click.argument("runs", nargs=-1, required=True, type=_FOLDER)
@flag("--metric", str, "The result to rank by.  [default: one that the runs measured as they trained]", metavar="NAME")
@flag("--baseline", _FOLDER, "A run of the setting to compare with.  [default: the first without a controller]")
@flag("--target", Real(-1e12, 1e12), "Count the images needed to reach this score.  [default: the baseline's]")
@flag("--kimg", Real(0, 1e9, min_open=True), "Compare here, unfinished runs too.  [default: the finished runs' budget]")
@switch("--at-ends", "Take each run at its own --kimg, however long the others are.")
@switch("--best", "Take each run's best score, not its last.")
@flag("--outdir", UserPath(file_okay=False, path_type=Path), "Where the page, tables and figures go.", default=".")
@outdir_overwrite_flag
def compare(
    runs: tuple[Path, ...],
    metric: str | None,
    baseline: Path | None,
    target: float | None,
    kimg: float | None,
    at_ends: bool,
    best: bool,
    outdir: Path,
    overwrite: bool,
) -> None:
    """Compare RUNS: run directories, ours or NVIDIA's, or folders of them."""
    from ..study import comparison
    from ..study.report import write_report
    from ..study.runs import find_runs

    compared = comparison.compare(find_runs(list(runs)), metric, baseline, target, best, kimg, at_ends)
    write_report(compared, outdir, overwrite)


class _ListOf(SettingValue):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[Any]:
        return [SettingValue.convert(self, part.strip(), param, ctx) for part in value.split(",")]


def _sweep_flag(name: str) -> Decorator:
    if name == "seed":
        return flag("--seed", Numbers(), "The same as --seeds.", metavar="LIST")
    if name in LISTABLE:
        return setting_flag(name, kind=_ListOf(name))
    if name == "outdir":
        return setting_flag(name, default="sweeps/<the recipe or --cfg>")
    if name == "resume":
        return flag("--resume", SettingValue(name), "The same as --start-from.", metavar="PATH")
    return overriding_flag(name)


@click.command(cls=SectionedCommand)
@request_flags
@flag("--recipe", click.Choice(list(RECIPES)), "One of the papers' tables: its settings, gains and published figures.")
@flag("--seeds", Numbers(), "Every arm runs on each of these.  [default: 0-2]")
@outdir_overwrite_flag
@options(*map(_sweep_flag, FLAGGED))
def sweep(
    config: Path | None,
    controllers: tuple[str, ...],
    dry_run: bool,
    recipe: str | None,
    seeds: list[int] | None,
    seed: list[int] | None,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Train several settings on the same seeds, and compare them.

    Any number or choice takes a list, and the file of --config may also have [[arms]]. A sweep over the controllers'
    flags gets a baseline without any. The same command carries on after an interruption, and started several times it
    shares the work.

    \b
    stylegan2ada-bmc sweep --cfg=dcgan --data=cifar10 --bmc-rho1=0.1,1 --bmc-rho2=0.01 --seeds=0-3
    stylegan2ada-bmc sweep --data=pictures.zip --kimg=1000 --gamma=0.1,1,10
    """
    from ..lab.ring_sweep import run_ring_sweep
    from ..run.request import gather
    from ..study.sweep import run_sweep

    from_file = read_sweep(config) if config else Sweep()
    axes = {name: value if name in LISTABLE else [value] for name, value in given(flags).items()}
    singles, lists = split_axes(axes)
    settings, plugins = gather(singles, Settings(**from_file.common), controllers)
    asked = replace(
        from_file,
        common={name: value for name, value in settings.given.items() if name not in lists},
        lists={name: values for name, values in from_file.lists.items() if name not in singles} | lists,
        seeds=tuple(dict.fromkeys(seed or seeds or from_file.seeds)),
    )
    if asked.ring and not recipe:
        run_ring_sweep(asked, asked.ring, plugins, dry_run, overwrite)
    elif number := run_sweep(asked, plugins, recipe, dry_run, overwrite):
        sys.exit(128 + number)
