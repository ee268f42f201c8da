"""What the controllers add to an iteration, whether the loader keeps up, and how soon a run starts."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from typing import Any

import torch

from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.controllers import BrownianMotion, DiscriminatorPass
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.runtime.console import format_table

from . import ours
from .iterations import Work
from .race import Clock, Contender, Track, ratio

_ADDITIONS: dict[str, dict[str, Any]] = {
    "no controller": {},
    "BMC": {"bmc_rho1": 0.1, "bmc_rho2": 0.01},
    "NF in place of R1": {"nf_lambda": 0.2, "gamma": 0.0},
    "R1 at every step": {"d_reg_interval": 1},
}


def _load(flags: dict[str, Any], per_lap: int, clock: Clock) -> None:
    """Without workers, which would fill their queue while the others run."""
    stream = ours.batches(plan_run(Settings(**flags | {"workers": 0})))
    next(stream)
    while True:
        clock.start()
        for _ in range(per_lap):
            next(stream)
        clock.stop()


def _control(form: str, batch: int, per_lap: int, clock: Clock) -> None:
    """All that BMC adds to an iteration, which is too little to show beside the noise of whole ones."""
    controller, head = BrownianMotion(0.1, 0.01, form).to(clock.device), torch.nn.Linear(512, 1, device=clock.device)
    real, fake = (torch.randn(batch, 1, device=clock.device, requires_grad=True) for _ in range(2))

    def iterate() -> None:
        controller.begin_iteration()
        for terms in (controller.generator_terms(fake), controller.discriminator_terms(DiscriminatorPass(real, fake))):
            for term in terms.values():
                term.backward()
        controller.after_discriminator_step(head)

    iterate()
    while True:
        clock.start()
        for _ in range(per_lap):
            iterate()
        clock.stop()


def seconds_to_first_step(flags: list[str]) -> float:
    """From the command to the line that reports its first iteration, less that iteration. It fetches no weights."""
    began = time.perf_counter()
    command = [sys.executable, "-u", "-m", "stylegan2ada_bmc", "train", "--metrics=none", *flags]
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
        for form in ("gradual", "drift"):
            batch = resolve(Settings(**flags)).batch
            contenders[f"BMC's own work alone, {form} form"] = partial(_control, form, batch, work.per_lap)
        contenders["the loader alone, in one process"] = partial(_load, flags, work.per_lap)
        results = track.race(contenders, work.laps)
        given = [f"--{name}={value}" for name, value in flags.items() if name != "metrics"]
        starts = [seconds_to_first_step([*given, "--workers=0"]) for _ in range(2)]
    if "no controller" not in results.laps:
        return "\n".join(results.notes())
    base = results.seconds("no controller")
    rows = [
        [name, ratio(results.seconds(name), base, layout=".3g")] for name in results.laps if name != "no controller"
    ]
    table = format_table(["", "time against no controller"], rows)
    return "\n".join([table, f"A warm start reaches its first step in {starts[-1]:.1f} s", *results.notes()])
