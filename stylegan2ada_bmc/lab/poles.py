"""`lab poles`: the closed loops of the NF paper, from the data's position to D's weight, near the equilibrium."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.signal
from matplotlib.figure import Figure

from ..runtime.console import format_table
from . import Result
from .dirac import GAMES, Dirac

LOOPS = {
    "plain": Dirac(),
    "D 4 times faster": Dirac(d_speed=4),
    "momentum, tau 1": Dirac(momentum_tau=1),
    "NF, lambda 1": Dirac(nf_lambda=1),
    "PD, d 1": Dirac(pd_gain=1),
}


def transfer_function(loop: Dirac) -> tuple[np.ndarray, np.ndarray]:
    """Return the numerator and denominator. D answers the error with k + d·s, through 1/(s + τ) with momentum."""
    game = GAMES[loop.loss]
    by_D, by_G = float(game.discriminator(np.zeros(()))), -float(game.generator(np.zeros(())))
    drive = by_D * np.array([loop.pd_gain, loop.d_speed])
    inertia = [1, 0] if loop.momentum_tau is None else [1, loop.momentum_tau, 0]
    denominator = np.polyadd(np.polymul(np.polyadd(inertia, [loop.nf_lambda + loop.gamma]), [1, 0]), by_G * drive)
    return np.trim_zeros(np.polymul(drive, [1, 0]), "f"), denominator


def analyse(loop: Dirac) -> dict[str, Any]:
    numerator, denominator = transfer_function(loop)
    poles = np.sort_complex(np.roots(denominator))
    rate = round(-float(poles.real.max()), 9) + 0.0
    return {
        "numerator": numerator.tolist(),
        "denominator": denominator.tolist(),
        "poles": [[pole.real, pole.imag] for pole in poles.tolist()],
        "decay_rate": rate,
        "verdict": "stable" if rate > 0 else "unstable" if rate < 0 else "oscillates",
    }


def report(loops: Sequence[tuple[str, Dirac]], steps: int) -> Result:
    figure, rows, data = Figure(figsize=(11, 4.5), layout="constrained"), [], {}
    plane, response = figure.subplots(1, 2)
    for (name, loop), marker in zip(loops, itertools.cycle("x+")):  # NF's and PD's poles can coincide
        found = data[name] = analyse(loop)
        plane.plot(*np.transpose(found["poles"]), marker, markersize=9, label=name)
        times = np.arange(steps + 1) * loop.step_size
        with np.errstate(all="ignore"):
            response.plot(*scipy.signal.step(transfer_function(loop), T=times))
        poles = ", ".join(f"{round(real, 3) + 0.0:g}{imaginary:+.3g}j" for real, imaginary in found["poles"])
        rows.append([name, poles, f"{found['decay_rate']:.3g}", found["verdict"]])
    plane.axvline(0, color="grey", linewidth=0.8)
    plane.set(title="Poles", xlabel="real", ylabel="imaginary")
    plane.legend()
    response.set(title="D's weight after the data moves by 1", xlabel="time", ylim=(-2.5, 2.5))
    text = format_table(["loop", "poles", "decay rate", "verdict"], rows)
    return Result(text, data[loops[0][0]] if len(loops) == 1 else {"loops": data}, figure)
