"""`lab ring`: one setting, or the baseline against every controller."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from ..config.controllers import describe_controllers
from ..config.resolve import resolve
from ..config.settings import Settings
from ..controllers import BMC_FORMS
from ..engine.control import PAPER_BUFFER_BATCHES
from ..runtime.console import format_table
from . import Result
from .ring import MODES, SIZES, train_ring

_RECOMMENDED = {"bmc_rho1": 0.1, "bmc_rho2": 0.01}
RIVALS: list[dict[str, Any]] = [
    {},
    {"gamma": 0.1},
    {"nf_lambda": 0.1},
    *({**_RECOMMENDED, "bmc_form": form} for form in BMC_FORMS),
    {"pd_gain": 5.0},
    {"negative_momentum": 0.5, "weight_decay": 1e-4},
]
_COLUMNS, _SEEDS_DRAWN = 5, 4


def ring_settings(flags: Mapping[str, Any], size: str = "small") -> Settings:
    settings = resolve(Settings(data="ring", gamma=0.0, batch=SIZES[size].batch, aug="noaug").override(**flags))
    return settings.derive(nf_buffer=settings.nf_buffer or PAPER_BUFFER_BATCHES) if settings.nf_lambda else settings


def _label(settings: Settings) -> str:
    penalties = [f"{name} {weight:g}" for name, weight in (("R1", settings.gamma), ("R2", settings.r2_gamma)) if weight]
    return "; ".join(describe_controllers(settings) + penalties) or "no controller"


def _draw(row: Sequence[Any], samples: dict[int, Tensor], seed: int, title: str) -> None:
    steps = list(samples)
    for axes, index in zip(row, np.linspace(0, len(steps) - 1, _COLUMNS).round().astype(int), strict=True):
        x, y = samples[steps[index]][seed].nan_to_num(1e6).T.numpy()
        density = np.histogram2d(y, x, 60, [[-1.5, 1.5]] * 2)[0]
        axes.imshow(np.sqrt(density), origin="lower", extent=(-1.5, 1.5, -1.5, 1.5), cmap="Blues", vmin=0)
        axes.plot(*MODES.T.numpy(), "r+", markersize=4)
        axes.set(xticks=[], yticks=[], xlabel=f"step {steps[index]:,}")
    row[0].set_title(title, loc="left", fontsize=9).set_in_layout(False)


def report(flags: Mapping[str, Any], size: str, seeds: Sequence[int], steps: int, compare: bool) -> Result:
    drawn = 1 if compare else min(len(seeds), _SEEDS_DRAWN)
    every = [ring_settings({**flags, **rival}, size) for rival in (RIVALS if compare else [{}])]
    figure = Figure(figsize=(2 * _COLUMNS, 2.45 * drawn * len(every)))
    figure.subplots_adjust(0.02, 0.12 / (drawn * len(every)), 0.98, 1 - 0.12 / (drawn * len(every)), 0.05, 0.3)
    axes, rows, results = iter(figure.subplots(drawn * len(every), _COLUMNS, squeeze=False)), [], []
    for settings in every:
        scores, samples = train_ring([settings.derive(seed=seed) for seed in seeds], SIZES[size], steps)
        for index in range(drawn):
            _draw(next(axes), samples, index, f"{_label(settings)}; seed {seeds[index]}")
        form = settings.bmc_form if settings.uses_bmc else None
        results.append(
            {"loss": settings.loss, "controllers": _label(settings), "bmc_form": form, "seeds": list(seeds), **scores}
        )
        modes = " ".join(f"{count:.1f}" for count in scores["modes"])
        rows.append([_label(settings), modes, f"{np.mean(scores['good_fraction']):.0%}", str(sum(scores["diverged"]))])
    table = format_table(["setting", "modes per seed", "good samples", "diverged"], rows)
    text = f"The {every[0].loss} loss, {steps:,} steps. Scores are means over the last 30% of the run.\n{table}"
    return Result(text, {"settings": results} if compare else results[0], figure)
