"""A comparison's curves as figures: PNG for the page, PDF and SVG for a paper."""

import io
import math
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, font_manager, style
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ..storage.own_files import SOFTWARE
from ..storage.records import result_label
from .comparison import SHIFT, Comparison
from .runs import Run

Points = tuple[np.ndarray, np.ndarray]

CHART_NAMES = ("score", "score-by-hours", "shift")
# The user's matplotlibrc could hand names to TeX. Publishers refuse matplotlib's usual Type 3 fonts.
_STYLE: Any = [
    "default",
    {"text.parse_math": False, "pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": SOFTWARE, "font.size": 9},
]
# No date, so that the same runs give the same bytes.
_METADATA: dict[str, dict[str, str | None]] = {
    "png": {},
    "pdf": {"Creator": SOFTWARE, "CreationDate": None},
    "svg": {"Creator": SOFTWARE, "Date": None},
}
_DASHES = ("-", "--", "-.", ":")  # for print without colour
_WIDTH, _HEIGHT, _LEGEND_LINE_HEIGHT = 4.6, 3.0, 0.19  # inches
_LEGEND_CHARACTERS = 56


class Chart(NamedTuple):
    across: str
    up: str
    lines: list[list[Points]]  # for each setting, those of its runs


def colour(index: int) -> str:
    return to_hex(colormaps["tab20"](2 * index % 20 + index // 10 % 2))


def charts_of(comparison: Comparison) -> dict[str, Chart]:
    """Return the charts that have something to show, by the names in CHART_NAMES."""

    def chart(across: str, up: str, points_of: Callable[[Run], Points]) -> Chart:
        lines = []
        for setting in comparison.settings:
            of_runs = [points_of(run) for run in setting.runs if not run.diverged]
            lines.append([(x, y) for x, y in of_runs if np.isfinite(x + y).any()])
        return Chart(across, up, lines)

    label, curves = result_label(comparison.metric), comparison.curves
    charts = (
        chart("kimg", label, lambda run: (curves[run].kimg, curves[run].values)),
        chart("hours", label, lambda run: (run.hours_at(curves[run].kimg), curves[run].values)),
        chart("kimg", "shifting difference", lambda run: run.series(SHIFT)),
    )
    return {name: one for name, one in zip(CHART_NAMES, charts, strict=True) if any(one.lines)}


def render(chart: Chart, comparison: Comparison, file_format: str) -> bytes:
    with style.context(_STYLE):
        content = io.BytesIO()
        _figure(chart, comparison).savefig(content, format=file_format, dpi=170, metadata=_METADATA[file_format])
    return content.getvalue()


def _figure(chart: Chart, comparison: Comparison) -> Figure:
    drawn = [index for index, lines in enumerate(chart.lines) if lines]
    labels = [textwrap.fill(_drawable(comparison.settings[index].name), _LEGEND_CHARACTERS) for index in drawn]
    columns = min(len(labels), 3, max(1, _LEGEND_CHARACTERS // (max(map(len, labels)) + 5)))
    legend_lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure = Figure(figsize=(_WIDTH, _HEIGHT + _LEGEND_LINE_HEIGHT * legend_lines), layout="constrained")
    axes = figure.subplots()
    means = [_draw_setting(axes, chart.lines[index], index) for index in drawn]
    if chart.across == "kimg":
        axes.axvline(comparison.kimg, color="0.4", linewidth=0.8, linestyle="--")
    values = np.concatenate([y for lines in chart.lines for _, y in lines])
    low, high = np.nanmin(values), np.nanmax(values)
    if 0 < 10 * low < high < math.inf:
        axes.set(yscale="log", ylim=(low / 1.2, high * 1.2))  # a band may reach below zero
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel=chart.across, ylabel=_drawable(chart.up))
    axes.locator_params("x", nbins=5)
    axes.grid(alpha=0.3)
    figure.legend(means, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=8, handlelength=3)
    return figure


def _draw_setting(axes: Axes, lines: list[Points], index: int) -> Line2D:
    """Draw a thin line per run, and their mean in a band of one standard deviation. Return the mean's line."""
    x = min((x for x, _ in lines), key=lambda x: x[-1])
    values = np.array([np.interp(x, *line) for line in lines])
    mean = values.mean(0)
    if len(lines) > 1:
        for line in lines:
            axes.plot(*line, color=colour(index), linewidth=0.5, alpha=0.5)
        spread = values.std(0, ddof=1)
        axes.fill_between(x, mean - spread, mean + spread, color=colour(index), alpha=0.15, linewidth=0)
    dashes, marker = _DASHES[index % len(_DASHES)], "." if len(x) < 30 else ""
    return axes.plot(x, mean, color=colour(index), linewidth=1.6, linestyle=dashes, marker=marker, zorder=3)[0]


def _drawable(text: str) -> str:
    """Spell out the characters that the font lacks, which would all look alike, and those that XML forbids."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    return "".join(
        char if char.isprintable() and font.get_char_index(ord(char)) else ascii(char)[1:-1] for char in text
    )
