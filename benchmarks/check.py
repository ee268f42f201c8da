"""On a GPU machine: test the kernels and graphs, train briefly, run the benchmarks, and write a report."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from . import machine, peer
from .race import Track

REPORT = "report.md"
_ROOT = Path(__file__).resolve().parents[1]
_TESTED = ("kernels", "graphs", "ops_golden", "networks", "augment", "trainer")
# What a command prints when part of it has stepped aside.
_COMPLAINTS = ("runs without a CUDA graph", "Using the slower reference", "did not finish")


class Step(NamedTuple):
    title: str
    arguments: list[str]  # Python's


class Outcome(NamedTuple):
    title: str
    verdict: str
    output: str
    seconds: float

    def as_markdown(self) -> str:
        return f"## {self.title}: {self.verdict}, {self.seconds:.0f} s\n\n~~~\n{self.output[-6000:].strip()}\n~~~\n\n"


def perform(step: Step, deadline: float) -> Outcome:
    began, command = time.monotonic(), [sys.executable, "-u", *step.arguments]
    if began >= deadline:
        return Outcome(step.title, "no time left", "", 0)
    with subprocess.Popen(
        command, cwd=_ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as process:
        try:
            output, _ = process.communicate(timeout=deadline - began)
            clean = process.returncode == 0 and not any(complaint in output for complaint in _COMPLAINTS)
            verdict = "passed" if clean else "FAILED"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, verdict = process.communicate()[0], "ran out of time"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return Outcome(step.title, verdict, output, time.monotonic() - began)


def _untimed(track: Track, checkouts: Sequence[Path], outdir: Path) -> list[Step]:
    wanted = "cuda and not host" if track.device.type == "cuda" else "cpu or graphs"
    tests = ["-m", "pytest", "-q", "--tb=short", "-k", wanted, *(f"tests/test_{name}.py" for name in _TESTED)]
    flags = "--cfg=cifar --data=smileys --cond=1 --kimg=20 --bmc-rho1=0.1 --bmc-rho2=0.01 --ops=native --metrics=none"
    training = ["train.py", *flags.split(), f"--device={track.device}", f"--outdir={outdir}"]
    builds = {peer.name_of(path): ["-m", peer.__name__, str(path), str(track.device)] for path in checkouts}
    return [
        Step("Kernels and graphs against the reference and the golden data", tests),
        Step("A short run", training),
        *(Step(f"Building the plugins of {name}", build) for name, build in builds.items()),
    ]


def _timed(track: Track, checkouts: Sequence[Path]) -> list[Step]:
    common = [f"--device={track.device}", "--threads=4", "--patience=60"]
    peers = [f"--peer={path}" for path in checkouts]
    commands = {
        "Iterations of cifar": ["iterations", "--work=cifar", *peers],
        "Iterations of paper256": ["iterations", "--work=paper256", *peers],
        "Kernels": ["kernels", *peers],
        "Overheads": ["overheads", "--work=cifar"],
    }
    return [Step(title, ["-m", "benchmarks", *command, *common]) for title, command in commands.items()]


def run(track: Track, checkouts: Sequence[Path], seconds: float, outdir: Path) -> bool:
    """The report grows step by step. Nothing runs beside a step that is timed."""
    began, verdicts = time.monotonic(), []
    outdir.mkdir(parents=True, exist_ok=True)
    with (outdir / REPORT).open("w") as report:

        def note(outcome: Outcome) -> None:
            verdicts.append(outcome.verdict)
            print(outcome.as_markdown(), end="", file=report, flush=True)
            click.echo(f"{outcome.title}: {outcome.verdict}")

        print(f"# {machine.describe(track)}\n", file=report)
        with ThreadPoolExecutor(8) as pool:
            early = partial(perform, deadline=began + 0.45 * seconds)
            for outcome in pool.map(early, _untimed(track, checkouts, outdir)):
                note(outcome)
        for step in _timed(track, checkouts):
            note(perform(step, began + seconds))
    return set(verdicts) == {"passed"}
