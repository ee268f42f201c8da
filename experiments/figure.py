"""The figure of docs/choosing.md: every run of the failing settings."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from .files import FAILING
from .results import Row, has_failed, of_whole_seeds, select, threshold


def draw(rows: Sequence[Row]) -> Figure:
    rows = of_whole_seeds(rows, FAILING)
    figure = Figure(figsize=(11, 6), layout="constrained")
    for axes, experiment in zip(figure.subplots(2, 3, sharey=True).flat, FAILING, strict=True):
        limit = threshold(rows, experiment)
        for place, arm in enumerate(experiment.arms):
            runs = select(rows, experiment, arm)
            finite = [row for row in runs if not row.diverged]
            colours = ["C3" if has_failed(row, limit) else "C0" for row in finite]
            heights = place + np.linspace(-0.2, 0.2, len(finite))
            axes.scatter([row.score for row in finite], heights, s=22, c=colours, alpha=0.7, linewidths=0)
            if lost := len(runs) - len(finite):
                where = axes.get_yaxis_transform()
                axes.text(0.99, place, f"{lost} diverged", transform=where, ha="right", va="center", color="C3", size=8)
        axes.axvline(limit, color="0.5", linestyle="--", linewidth=1)
        axes.set_title(experiment.title, size=11)
        axes.set(xlim=(0, 1.3 * axes.get_xlim()[1]), ylim=(len(experiment.arms) - 0.5, -0.5))
        axes.set_yticks(range(len(experiment.arms)), experiment.arms)
        axes.grid(axis="y", color="0.92")
        axes.set_axisbelow(True)
    figure.supxlabel("Fréchet distance (lower is better). Runs to the right of the dashed line have failed", size=10)
    return figure
