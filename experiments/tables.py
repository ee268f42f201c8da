"""The tables of docs/choosing.md and its figure, from the per-run numbers."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.stats
from matplotlib.figure import Figure

from stylegan2ada_bmc.config.presets import Values
from stylegan2ada_bmc.study.comparison import paired_difference

from . import results
from .files import EXPERIMENTS, TITLES, Experiment
from .results import Row

PAGE = Path(__file__).resolve().parents[1] / "docs" / "choosing.md"
_ENOUGH_MODES = 7
_IMPLIED_BY_NAME = ("bmc_form", "bmc_limit", "loss", "r2_gamma", "weight_decay", "fp32")


class Reported(NamedTuple):
    name: str
    gains: Values
    rows: list[Row]

    def of_survivors(self, measure: str) -> dict[int, float]:
        return {row.seed: getattr(row, measure) for row in self.rows if not row.diverged}


def reported(rows: Sequence[Row], experiment: Experiment) -> list[Reported]:
    """Return the arms that have runs. The gains that one takes over from the baseline are not shown as its own."""
    arms, seeds = experiment.report
    found = []
    for arm in arms:
        gains = {name: value for name, value in arm.own.items() if name not in _IMPLIED_BY_NAME}
        if arm is not arms[0]:
            gains = {name: value for name, value in gains.items() if value != arms[0].own.get(name)}
        if own := results.select(rows, experiment, arm, seeds):
            found.append(Reported(arm.entry.name, gains, own))
    return found


def has_failed(row: Row, experiment: Experiment) -> bool:
    return bool(row.diverged) or (row.score < _ENOUGH_MODES if experiment.is_ring else row.score >= row.untrained_score)


def _interval(values: dict[int, float], layout: str, scale: float = 1) -> str:
    """Return the mean, and Student's 95% interval."""
    found = paired_difference(values, dict.fromkeys(values, 0.0))
    if math.isnan(found.mean):
        return "–"
    mean = f"{scale * found.mean:{layout}}"
    return f"{mean} ± {scale * (found.high - found.mean):{layout}}" if found.pairs > 1 else mean


def _median_cost(arm: Reported) -> float:
    known = [seconds for seconds in arm.of_survivors("cpu_seconds").values() if not math.isnan(seconds)]
    return float(np.median(known or [math.nan]))


def _against(arm: Reported, baseline: Reported) -> str:
    if arm is baseline:
        return ""
    difference = paired_difference(arm.of_survivors("score"), baseline.of_survivors("score"))
    if difference.pairs < 2:
        return "–"
    text = f"{difference.mean:+.1f} ± {difference.high - difference.mean:.1f}"
    return f"**{text}**" if difference.low * difference.high > 0 else text


def _failures(arm: Reported, experiment: Experiment) -> str:
    failures = sum(has_failed(row, experiment) for row in arm.rows)
    diverged = sum(row.diverged for row in arm.rows)
    low, high = scipy.stats.binomtest(failures, len(arm.rows)).proportion_ci()
    text = f"{failures} of {len(arm.rows)} ({100 * low:.0f}–{high:.0%})"
    return f"{text}, {diverged} diverged" if diverged else text


def _cells(arm: Reported, baseline: Reported, experiment: Experiment) -> dict[str, str]:
    cells = {
        "Method": arm.name,
        "Gains": ", ".join(f"{value:g}" for value in arm.gains.values()),
        "Modes" if experiment.is_ring else "Distance": _interval(arm.of_survivors("score"), ".1f"),
        "Against the first": _against(arm, baseline),
    }
    if experiment.is_ring:
        cells["Good, %"] = _interval(arm.of_survivors("good_fraction"), ".0f", 100)
    cost = _median_cost(arm) / _median_cost(baseline)
    return cells | {
        "Oscillation": _interval(arm.of_survivors("oscillation"), ".1f"),
        "Shift × 1000": _interval(arm.of_survivors("shifting_difference"), ".0f", 1000),
        "Failed": _failures(arm, experiment),
        "Cost": "–" if math.isnan(cost) else f"{cost:.1f}",
    }


def table(rows: Sequence[Row], experiment: Experiment) -> str:
    if not (arms := reported(rows, experiment)):
        return ""
    cells = [_cells(arm, arms[0], experiment) for arm in arms]
    lines = [f"| {' | '.join(line)} |" for line in (list(cells[0]), *(list(row.values()) for row in cells))]
    return "\n".join([lines[0], "|---" * len(cells[0]) + "|", *lines[1:], ""])


def with_tables(page: str, rows: Sequence[Row]) -> str:
    """Put each table after the comment with its experiment's name.

    A blank line ends it, since Markdown would take the next paragraph for more rows.
    """
    for experiment in EXPERIMENTS:
        marker = f"<!-- {experiment.name} -->\n"
        page = re.sub(re.escape(marker) + r"\n*(\|.*\n)*\n*", f"{marker}\n{table(rows, experiment)}\n", page)
    return page


def figure(rows: Sequence[Row]) -> Figure:
    drawn = [experiment for experiment in EXPERIMENTS if experiment.tuning]
    result = Figure(figsize=(11, 6), layout="constrained")
    for axes, experiment in zip(result.subplots(2, 2, height_ratios=(12, 6)).flat, drawn, strict=True):
        arms, labels = reported(rows, experiment), []
        for place, arm in enumerate(arms):
            scores = list(arm.of_survivors("score").values())
            colour = "C0" if place else "0.3"
            axes.plot(scores, place + np.linspace(-0.2, 0.2, len(scores)), "o", color=colour, alpha=0.6, markersize=5)
            lost = len(arm.rows) - len(scores)
            labels.append(f"{arm.name} ({lost} diverged)" if lost else arm.name)
        measure = "modes held, of 8" if experiment.is_ring else "Fréchet distance (lower is better)"
        axes.set(title=TITLES[experiment.name], xlabel=measure, ylim=(len(arms) - 0.5, -0.5))
        axes.set_yticks(range(len(arms)), labels)
        axes.grid(axis="y", color="0.92")
    return result
