"""The flags of `lab`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click
from click import Choice, IntRange

from ..config.controllers import Controllers
from ..config.sections import Loss
from ..errors import InputError
from ..storage.files import atomic_path
from ..storage.own_files import LAB_FOOTER, SOFTWARE, check_replaceable
from .command import CONTEXT, Command
from .flags import Decorator, flag, given, options, outdir_overwrite_flag
from .setting_flags import FLAGGED, overriding_flag
from .values import Numbers, Real, UserPath

_OF_CONTROLLERS = [name for name in FLAGGED if name in Controllers.model_fields]
_GAINS = (*_OF_CONTROLLERS, "gamma", "r2_gamma")
_POSITIVE = Real(0, 1e3, min_open=True)
_loop_flags = options(
    flag("--d-speed", _POSITIVE, "How many times faster than G D learns.  [default: 1]"),
    flag("--momentum-tau", Real(0, 1e3), "Give D momentum, which decays at this rate."),
)


def _lab_flags(gains: str, seeds: str, steps: int) -> Decorator:
    return options(
        flag("--seeds", Numbers(), "A list or range, such as 0-199.", default=seeds),
        flag("--loss", Choice(get_args(Loss)), "The objective.", default="wgan"),
        flag("--steps", IntRange(1, 10**8), "Steps to run.", default=steps),
        *map(overriding_flag, gains.split()),
        flag("--outdir", UserPath(file_okay=False, path_type=Path), "Where the picture goes.", default="lab-results"),
        outdir_overwrite_flag,
        click.option("--all", "compare", is_flag=True, help="Make the whole comparison, instead of one setting."),
        click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and the table to standard error."),
    )


def _refuse_gains_with_all(compare: bool, flags: dict[str, Any]) -> None:
    if compare and (gains := [name for name in flags if name in _GAINS or name in ("d_speed", "momentum_tau")]):
        raise InputError(f"--all chooses its own gains, so --{gains[0].replace('_', '-')} cannot go with it.")


def _free_stem(experiment: str, compare: bool, outdir: Path, overwrite: bool) -> Path:
    """Return the path of the picture and the table, without their extensions."""
    name = f"{experiment}-all" if compare else experiment
    check_replaceable(outdir, [f"{name}.png", f"{name}.txt"], overwrite)
    return outdir / name


def _finish(result: Any, stem: Path, as_json: bool) -> None:
    with atomic_path(stem.with_suffix(".png")) as partial:
        result.figure.savefig(partial, format="png", dpi=90, metadata={"Software": SOFTWARE})
    with atomic_path(stem.with_suffix(".txt")) as partial:
        partial.write_text(f"{result.text}\n\n{LAB_FOOTER}\n", encoding="utf-8")
    click.echo(f"{result.text}\n\nThe picture is {stem}.png", err=as_json)
    if as_json:
        click.echo(json.dumps(result.data))


@click.group(context_settings=CONTEXT)
def lab() -> None:
    """The papers' small experiments, each ending in a picture and a table."""


@lab.command(cls=Command)
@_lab_flags("bmc_rho1 bmc_rho2 nf_lambda pd_gain negative_momentum weight_decay gamma", "0-199", 100_000)
@flag("--beta", Real(0, 10), "The power of |X| in BMC's second term.", default=2.0)
@flag("--step-size", _POSITIVE, "The size of G's and D's steps.", default=0.1)
@flag("--start", Real(-1e6, 1e6), "D's weight and G's position at the start.", nargs=2, default=(1.0, 1.0))
@flag("--noise-step", Choice(["exponential", "euler"]), "How BMC's noise is integrated.", default="exponential")
@_loop_flags
def dirac(seeds: list[int], outdir: Path, overwrite: bool, compare: bool, as_json: bool, **flags: Any) -> None:
    """The Dirac-GAN: one weight against one point."""
    _refuse_gains_with_all(compare, given(flags))
    stem = _free_stem("dirac", compare, outdir, overwrite)
    from ..lab import dirac_report
    from ..lab.dirac import Dirac

    result = (dirac_report.comparison if compare else dirac_report.one_setting)(Dirac(**given(flags)), seeds)
    _finish(result, stem, as_json)


@lab.command(cls=Command)
@_lab_flags(" ".join(_GAINS), "0-3", 25_000)
@flag("--size", Choice(["small", "paper"]), "The networks and the batch.", default="small")
def ring(
    seeds: list[int], steps: int, size: str, outdir: Path, overwrite: bool, compare: bool, as_json: bool, **flags: Any
) -> None:
    """A GAN on a ring of 8 Gaussians, with train.py's controllers."""
    _refuse_gains_with_all(compare, given(flags))
    stem = _free_stem("ring", compare, outdir, overwrite)
    from ..lab import ring_report
    from ..lab.ring import MAX_SIDE_BY_SIDE

    if len(seeds) > MAX_SIDE_BY_SIDE:
        raise InputError(f"The ring takes at most {MAX_SIDE_BY_SIDE} --seeds at once.")
    _finish(ring_report.report(given(flags), size, seeds, steps, compare), stem, as_json)


@lab.command(cls=Command)
@_lab_flags("nf_lambda pd_gain gamma", "0", 200)
@_loop_flags
def poles(
    seeds: list[int], loss: str, steps: int, outdir: Path, overwrite: bool, compare: bool, as_json: bool, **flags: Any
) -> None:
    """Poles and step responses of the NF paper's closed loops, the Dirac-GAN's. Nothing in them is random."""
    chosen = given(flags)
    _refuse_gains_with_all(compare, chosen)
    stem = _free_stem("poles", compare, outdir, overwrite)
    from ..lab import poles
    from ..lab.dirac import Dirac

    name = ", ".join(f"{key.replace('_', '-')} {value:g}" for key, value in chosen.items()) or "plain"
    loops = list(poles.LOOPS.items()) if compare else [(name, Dirac(**chosen))]
    loops = [(name, replace(loop, loss=loss)) for name, loop in loops]
    _finish(poles.report(loops, steps), stem, as_json)
