"""progress.png: the run's curves so far."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..storage.files import atomic_path
from ..storage.records import format_score, result_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Tick = Mapping[str, float]  # each statistic's mean
Points = list[tuple[float, float]]

# Statistics share a panel only if they share a scale.
_PANELS = {
    "Losses": {"Loss/G/loss": "generator", "Loss/D/loss": "discriminator"},
    "Discriminator's logits": {"Loss/scores/real": "real pictures", "Loss/scores/fake": "generated pictures"},
    "Overfitting and augmentation": {"Loss/signs/real": "mean sign of real logits", "Progress/augment": "strength p"},
    "Discriminator's gradient penalty": {"Loss/D/reg": "weighted penalty"},
    "Generator's path length penalty": {"Loss/G/reg": "weighted penalty"},
    "Controllers' loss terms": {
        "Loss/G/bmc": "BMC on G",
        "Loss/D/bmc": "BMC on D",
        "Loss/D/nf": "NF",
        "Loss/D/pd": "PD",
    },
    "Share of logits beyond BMC's limit": {"BMC/beyond_limit": "share"},
    "BMC on the last layer": {"BMC/sigma": "noise level", "BMC/factor": "factor"},
    "Momentum's correction (RMS)": {"Momentum/correction": "correction"},
    "Pixel change per iteration (RMS)": {"Progress/shifting_difference": "shifting difference"},
    "Diversity (real pictures = 1)": {"Progress/diversity": "diversity"},
    "Seconds per kimg": {"Timing/sec_per_kimg": "seconds"},
}
_MAX_COLUMNS = 4
_PANEL_WIDTH, _PANEL_HEIGHT = 4.0, 2.9  # inches


class _Panel(NamedTuple):
    title: str
    curves: dict[str, Points]  # by label
    has_legend: bool = False
    is_score: bool = False


def draw_curves(ticks: Sequence[Tick], path: Path) -> None:
    from matplotlib import style

    with style.context("default"), atomic_path(path) as partial:
        progress_figure(ticks).savefig(partial, format="png", dpi=100)


def progress_figure(ticks: Sequence[Tick]) -> "Figure":
    """Return a panel for each thing that the run has logged, scores first, in rows that are all full."""
    from matplotlib.figure import Figure

    # The first tick is one iteration, start-up included, and would set the scale of everything.
    panels = _score_panels(ticks) + _statistic_panels(ticks[1:] or ticks)
    rows = max(1, math.ceil(len(panels) / _MAX_COLUMNS))
    width, height = _PANEL_WIDTH * max(1, math.ceil(len(panels) / rows)), _PANEL_HEIGHT * rows
    figure = Figure(figsize=(width, height))
    kimgs = [tick["Progress/kimg"] for tick in ticks]
    for row in range(rows):
        in_row = panels[math.ceil(row * len(panels) / rows) : math.ceil((row + 1) * len(panels) / rows)]
        for column, panel in enumerate(in_row):
            # Margins in inches, since a layout engine would double the time that training waits for this.
            left, bottom = column * width / len(in_row) + 0.75, height - (row + 1) * _PANEL_HEIGHT + 0.55
            across, up = width / len(in_row) - 0.95, _PANEL_HEIGHT - 1.15
            axes = figure.add_axes((left / width, bottom / height, across / width, up / height))
            _draw_panel(axes, panel, kimgs[0], kimgs[-1])
    return figure


def _points(ticks: Sequence[Tick], name: str) -> Points:
    """Return kimg and the statistic, or nothing if it was never finite."""
    points = [(tick["Progress/kimg"], tick[name]) for tick in ticks if name in tick]
    return points if any(math.isfinite(value) for _, value in points) else []


def _score_panels(ticks: Sequence[Tick]) -> list[_Panel]:
    panels = []
    for name in dict.fromkeys(name for tick in ticks for name in tick if name.startswith("Metrics/")):
        if not name.endswith("_std") and (points := _points(ticks, name)):
            label = result_label(name.removeprefix("Metrics/"))
            panels.append(_Panel(f"{label}\nlatest: {format_score(points[-1][1])}", {label: points}, is_score=True))
    return panels


def _statistic_panels(ticks: Sequence[Tick]) -> list[_Panel]:
    panels = []
    for title, labels in _PANELS.items():
        curves = {label: points for name, label in labels.items() if (points := _points(ticks, name))}
        # What is zero throughout is switched off.
        curves = {label: points for label, points in curves.items() if any(value for _, value in points)}
        if curves:
            panels.append(_Panel(title, curves, has_legend=len(labels) > 1))
    return panels


def _draw_panel(axes: "Axes", panel: _Panel, first_kimg: float, last_kimg: float) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

    for label, points in panel.curves.items():
        axes.plot(*zip(*points, strict=True), label=label, linewidth=1.2, marker="." if len(points) < 30 else "")
    low, high = axes.dataLim.intervaly
    if panel.is_score and 0 < 10 * low < high:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))  # no multiplier above the axes, where the legend is
    margin = 0.04 * (last_kimg - first_kimg) or last_kimg or 1
    axes.set(xlabel="kimg", xlim=(first_kimg - margin, last_kimg + margin))
    axes.set_title(panel.title, loc="left", fontsize=10, y=1, pad=20 if panel.has_legend else 6, parse_math=False)
    axes.locator_params("x", nbins=5)
    axes.tick_params(labelsize=8)
    axes.grid(alpha=0.3)
    if panel.has_legend:
        axes.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=len(panel.curves),
            fontsize=8,
            frameon=False,
            borderaxespad=0,
            handlelength=1,
            handletextpad=0.4,
            columnspacing=1,
        )
