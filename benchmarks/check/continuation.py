"""Kills a run whose graphs have taken over, continues it, and holds it against an unbroken run without graphs.

Some CUDA kernels add in no fixed order, so the weights may differ. The ticks and the random streams may not.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import click
import torch

from stylegan2ada_bmc.cli.values import UserPath
from stylegan2ada_bmc.run import state
from stylegan2ada_bmc.storage.records import read_records

from .running import kill_with_descendants

_TRAIN = [sys.executable, "-u", "-m", "stylegan2ada_bmc", "train"]
_FLAGS = (
    "--data=smileys --cond=1 --bmc-rho1=0.1 --bmc-rho2=0.01 --aug=fixed --p=0.5 --snap=1 "
    "--device=cuda --ops=native --metrics=none --nobench=1"
)
# Ticks of 32 iterations, so that every graph has been replayed before the third one's state is saved.
_FULL = "--cmax=64 --batch=16 --tick=0.512 --kimg=3.6"
_SMALL = "--cmax=8 --batch=2 --tick=0.002 --kimg=0.016 --resolution=8 --workers=0"
_KILLED_AT_TICK = 4


def _train(*flags: str) -> str:
    result = subprocess.run([*_TRAIN, *flags], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    click.echo(result.stdout)
    if result.returncode:
        raise click.ClickException(f"The run ended with status {result.returncode}.")
    return result.stdout


def _train_until_killed(*flags: str) -> None:
    with subprocess.Popen([*_TRAIN, *flags], stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            click.echo(line, nl=False)
            if line.startswith(f"tick {_KILLED_AT_TICK} "):
                kill_with_descendants(process)
                click.echo("Killed.\n")
                return
    raise click.ClickException(f"The run ended before tick {_KILLED_AT_TICK}.")


def _ticks(run_dir: Path) -> list[float]:
    return [tick["Progress/kimg"]["mean"] for tick in read_records(run_dir / "stats.jsonl")]


def _last_streams(run_dir: Path) -> dict[str, Any]:
    _, (own,) = state.load_state(run_dir, state.saved_images(run_dir)[0])
    return {name: value for name, value in own["streams"].items() if isinstance(value, torch.Tensor)}


def differences(continued: Path, unbroken: Path) -> list[str]:
    found = []
    if _ticks(continued) != _ticks(unbroken):
        found.append(f"its ticks are at {_ticks(continued)} kimg, not at {_ticks(unbroken)}")
    streams = _last_streams(continued)
    for name, expected in _last_streams(unbroken).items():
        if not torch.equal(streams[name], expected):
            found.append(f"its stream of {name} ends elsewhere")
    return found


@click.command(help=__doc__)
@click.argument("outdir", type=UserPath(path_type=Path))
@click.option("--small", is_flag=True)
def main(outdir: Path, small: bool) -> None:
    flags = f"{_FLAGS} {_SMALL if small else _FULL}".split()
    _train_until_killed(*flags, f"--outdir={outdir / 'killed'}")
    killed = max((outdir / "killed").glob("0*"))
    if "Carrying on from" not in _train(f"--resume={killed}"):
        raise click.ClickException("The run began again, and not from a saved state.")
    _train(*flags, "--graphs=0", f"--outdir={outdir / 'unbroken'}")
    if found := differences(killed, max((outdir / "unbroken").glob("0*"))):
        raise click.ClickException(f"The continued run differs from the unbroken one: {'; '.join(found)}.")
    click.echo("The continued run has the unbroken one's ticks and random streams.")


if __name__ == "__main__":
    main()
