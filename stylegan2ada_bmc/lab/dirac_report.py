"""`lab dirac`: one setting, or every objective against every controller and the BMC paper's Table 2."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from ..runtime.console import format_table
from . import Result
from .dirac import GAMES, Dirac, Outcome, simulate, theorem

CONTROLLERS: dict[str, dict[str, Any]] = {
    "none": {},
    "BMC (0.1, 0.01)": {"bmc_rho1": 0.1, "bmc_rho2": 0.01},
    "NF 1": {"nf_lambda": 1.0},
    "PD 1": {"pd_gain": 1.0},
    "momentum -0.5, decay 0.01": {"negative_momentum": 0.5, "weight_decay": 0.01},
}
# Steps to converge as the paper prints them, by ϱ₁, then ϱ₂ of 0.0001, 0.001 and 0.01, then β of 1 and 2.
_TABLE_2 = {
    0.1: ((600, 1500), (400, 750), (400, 700)),
    0.01: ((25_000, None), (15_000, 9000), (10_000, 8500)),
    0.001: ((None, None), (None, None), (40_000, None)),
}
_HEADINGS = ["converged", "median steps", "blown up"]


def _steps(count: float | None) -> str:
    return "never" if count is None else f"{count:,.0f}"


def _cells(summary: dict[str, Any]) -> list[str]:
    return [
        f"{summary['converged_fraction']:.0%}",
        _steps(summary["median_steps"]),
        f"{summary['blown_up_fraction']:.0%}",
    ]


def _draw(portrait: Any, history: Any, outcome: Outcome, title: str) -> None:
    phi, theta = outcome.paths.swapaxes(0, 1)
    portrait.plot(theta, phi, linewidth=0.6)
    portrait.plot(0, 0, "k+")
    history.semilogy(np.hypot(phi, theta), linewidth=0.8)
    portrait.set_title(title, fontsize=10)
    portrait.set(xlabel="θ (G)", ylabel="φ (D)")
    history.set(xlabel="step", ylabel="|X|")


def one_setting(setting: Dirac, seeds: Sequence[int]) -> Result:
    outcome, (meets, reason) = simulate(setting, seeds), theorem(setting)
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    portrait, history = figure.subplots(1, 2)
    _draw(portrait, history, outcome, f"{setting.loss}: the first {outcome.paths.shape[2]} seed(s)")
    table = format_table(["loss", "seeds", *_HEADINGS], [[setting.loss, str(len(seeds)), *_cells(outcome.summary())]])
    verdict = f"The gains {'meet' if meets else 'do not meet'} Theorem 5.3: {reason}."
    data = outcome.summary() | {"seeds": len(seeds), "meets_theorem": meets, "setting": vars(setting)}
    return Result(f"{table}\n\n{verdict}", data, figure)


def comparison(base: Dirac, seeds: Sequence[int]) -> Result:
    figure = Figure(figsize=(3.2 * len(CONTROLLERS), 4.6 * len(GAMES)), layout="constrained")
    axes = figure.subplots(2 * len(GAMES), len(CONTROLLERS), height_ratios=[2, 1] * len(GAMES))
    grid, table_2 = list[dict[str, Any]](), list[dict[str, Any]]()
    for row, loss in enumerate(tqdm(GAMES, "Objectives", leave=False, disable=None)):
        for column, (name, gains) in enumerate(CONTROLLERS.items()):
            outcome = simulate(replace(base, loss=loss, **gains), seeds)
            _draw(axes[2 * row, column], axes[2 * row + 1, column], outcome, f"{loss}\n{name}")
            grid.append({"loss": loss, "controller": name, **outcome.summary()})
    for rho1, by_rho2 in tqdm(_TABLE_2.items(), "Table 2", leave=False, disable=None):
        for rho2, by_beta in zip((0.0001, 0.001, 0.01), by_rho2, strict=True):
            for beta, published in enumerate(by_beta, 1):
                gains = {"bmc_rho1": rho1, "bmc_rho2": rho2, "beta": beta}
                table_2.append(
                    {**gains, **simulate(replace(base, **gains), seeds, 0).summary(), "paper_steps": published}
                )
    first = format_table(
        ["loss", "controller", *_HEADINGS], [[row["loss"], row["controller"], *_cells(row)] for row in grid]
    )
    second = format_table(
        ["rho1", "rho2", "beta", *_HEADINGS, "the paper's steps"],
        [
            [*(f"{value:g}" for value in list(row.values())[:3]), *_cells(row), _steps(row["paper_steps"])]
            for row in table_2
        ],
    )
    title = f"The BMC paper's Table 2, with the {base.loss} loss. Never means not in {base.steps:,} steps."
    text = f"{first}\n\n{title}\n{second}"
    return Result(text, {"controllers": grid, "table_2": table_2, "seeds": len(seeds)}, figure)
