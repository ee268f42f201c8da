"""A comparison as a table in words, and as CSVs of numbers."""

import csv
import io
import math
from typing import Any

import numpy as np

from ..config.metrics import higher_is_better
from ..storage.records import decimals_for, format_score
from ..storage.spreadsheets import as_text
from .comparison import SHIFT, Comparison, Setting


def _number(value: float, digits: int = 3) -> str:
    return "-" if math.isnan(value) else format_score(value, digits)


def caption(comparison: Comparison) -> str:
    which = "the best up to" if comparison.use_best else "at"
    direction = "higher" if higher_is_better(comparison.metric) else "lower"
    measured = f"{comparison.metric} on {comparison.samples:,} samples"
    where = "each run's end" if comparison.at_ends else f"{comparison.kimg:g} kimg"
    return f"{measured}, {which} {where}; {direction} is better."


def _cells(setting: Setting, comparison: Comparison) -> dict[str, str]:
    # Every score of the table has the same decimals, so that its columns can be read down.
    decimals = max(decimals_for(one.mean("score")) for one in comparison.settings)

    def score(value: float, sign: str = "") -> str:
        return "-" if math.isnan(value) else f"{value:{sign}.{decimals}f}"

    cells = {"setting": setting.name, "seeds": str(len(setting.runs)), "mean ± sd": score(setting.mean("score"))}
    if failed := len(setting.runs) - len(setting.measures):
        cells["seeds"] += f" ({failed} diverged)"
    if setting.rescued:
        cells["seeds"] += f" ({setting.rescued} rescued)"
    if len(setting.measures) > 1:
        cells["mean ± sd"] += f" ± {score(setting.spread)}"
    if any(one.published for one in comparison.settings):
        cells["the paper's"] = setting.published
    difference = score(setting.difference.mean, "+")
    if setting.difference.pairs > 1:
        difference += f" [{score(setting.difference.low, '+')}, {score(setting.difference.high, '+')}]"
    reached = "never"
    if kimgs := setting.kimg_to_target:
        reached = f"{_number(float(np.mean(kimgs)))} ({len(kimgs)} of {len(setting.runs)})"
    return cells | {
        "difference [95%]": difference,
        "oscillation": score(setting.mean("oscillation")),
        "shift": _number(setting.mean("shifting_difference")),
        f"kimg to {score(comparison.target)}": reached,
        "hours": _number(setting.mean("hours")),
        "verdict": setting.verdict,
    }


def table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    rows = [_cells(setting, comparison) for setting in comparison.settings]
    return list(rows[0]), [list(row.values()) for row in rows]


LEFT_OUT_TITLE = "Not compared"


def left_out_table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    rows = [[run.path.name, str(run.seed), status, reason] for run, status, reason in comparison.left_out]
    return ["run", "seed", "status", "why"], rows


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return as_text(value)
    return "" if math.isnan(value) else value


def as_csv(comparison: Comparison) -> str:
    rows: list[dict[str, Any]] = [
        {
            "setting": setting.name,
            "metric": comparison.metric,
            "samples": comparison.samples,
            "kimg": setting.runs[0].budget if comparison.at_ends else comparison.kimg,
            "seeds": len(setting.runs),
            "diverged": len(setting.runs) - len(setting.measures),
            "mean": setting.mean("score"),
            "sd": setting.spread,
            "published": setting.published,
            "pairs": setting.difference.pairs,
            "difference": setting.difference.mean,
            "difference_low": setting.difference.low,
            "difference_high": setting.difference.high,
            "oscillation": setting.mean("oscillation"),
            "shifting_difference": setting.mean("shifting_difference"),
            "target": comparison.target,
            "reached_target": len(setting.kimg_to_target),
            "kimg_to_target": np.mean(setting.kimg_to_target or [math.nan]),
            "hours": setting.mean("hours"),
            "verdict": setting.verdict,
            "status": "compared",
            "kimg_reached": setting.mean("kimg"),
            "differences": setting.differences,
            "runs": " ".join(run.path.name for run in setting.runs),
            "rescued": setting.rescued,
        }
        for setting in comparison.settings
    ]
    for run, status, reason in comparison.left_out:
        known = {"setting": run.path.name, "verdict": f"not compared: {reason}", "status": status}
        rows.append(dict.fromkeys(rows[0], "") | known | {"kimg_reached": run.reached})
    return _csv([list(rows[0]), *(list(row.values()) for row in rows)])


def curves_as_csv(comparison: Comparison) -> str:
    """Return every point of the runs in the figures, one to a row, with all its digits."""
    rows: list[list[Any]] = [["setting", "run", "seed", "quantity", "kimg", "hours", "value"]]
    for setting in comparison.settings:
        for run in (run for run in setting.runs if not run.diverged):
            scores = comparison.curves[run]
            curves = {comparison.metric: (scores.kimg, scores.values), "shifting_difference": run.series(SHIFT)}
            for quantity, (kimgs, values) in curves.items():
                points = np.column_stack([kimgs, run.hours_at(kimgs), values]).tolist()
                rows += [[setting.name, run.path.name, run.seed, quantity, *point] for point in points]
    return _csv(rows)


def _csv(rows: list[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue()
