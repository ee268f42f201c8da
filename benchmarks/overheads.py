"""What the controllers add to an iteration, whether the loader keeps up, and how soon a run starts."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from typing import Any

from stylegan2ada_bmc.console import format_table
from stylegan2ada_bmc.training.plan import make_plan

from . import ours
from .iterations import Work
from .race import Clock, Contender, Track, ratio

_ADDITIONS: dict[str, dict[str, Any]] = {
    "no controller": {},
    "no controller, again": {},
    "BMC, paper form": {"bmc_rho1": 0.1, "bmc_rho2": 0.01},
    "BMC, drift form": {"bmc_rho1": 0.1, "bmc_rho2": 0.01, "bmc_form": "drift"},
    "NF in place of R1": {"nf_lambda": 0.2, "gamma": 0.0},
    "R1 at every step": {"d_reg_interval": 1},
}


def _load(flags: dict[str, Any], per_lap: int, clock: Clock) -> None:
    """Without workers, which would fill their queue while the others run."""
    stream = ours.batches(make_plan(flags | {"workers": 0}))
    next(stream)
    while True:
        clock.start()
        for _ in range(per_lap):
            next(stream)
        clock.stop()


def seconds_to_first_step(flags: list[str]) -> float:
    """From the command to the line that reports its first iteration, less that iteration."""
    began = time.perf_counter()
    command = [sys.executable, "-u", "-m", "stylegan2ada_bmc", "train", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        report = next((line.split() for line in process.stdout or () if line.startswith("tick 0")), None)
        elapsed = time.perf_counter() - began
        process.kill()
    if report is None:
        raise RuntimeError("the run ended before its first iteration")
    return elapsed - float(report[report.index("sec/tick") + 1])


def compare(work: Work, track: Track, data: str | None = None) -> str:
    with tempfile.TemporaryDirectory() as folder:
        flags = work.flags_in(folder, track.device) | ({"data": data} if data else {})
        contenders: dict[str, Contender] = {
            name: partial(ours.train, flags | added, work.warm_laps, work.per_lap) for name, added in _ADDITIONS.items()
        }
        contenders["the loader alone, in one process"] = partial(_load, flags, work.per_lap)
        results = track.race(contenders, work.laps)
        given = [f"--{name}={value}" for name, value in flags.items() if name != "metrics"]
        starts = [seconds_to_first_step([*given, "--workers=0"]) for _ in range(2)]
    base = results.seconds("no controller")
    rows = [[name, ratio(results.seconds(name), base)] for name in results.laps if name != "no controller"]
    table = format_table(["", "time against no controller"], rows)
    return "\n".join([table, f"A warm start reaches its first step in {starts[-1]:.1f} s", *results.notes()])
