"""Turns sweeps that have ended into rows of results."""

import math
from pathlib import Path

from stylegan2ada_bmc.config.arms import spelt
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.storage.sweep_index import INDEX_FILE, Listed, read_index
from stylegan2ada_bmc.study.comparison import compare
from stylegan2ada_bmc.study.runs import read_run

from .results import Row


def rows_of(sweep_folder: Path) -> list[Row]:
    """Return a row for each of its runs. The folder has the experiment's name, with or without `-tuning`."""
    if not (sweep_folder / INDEX_FILE).is_file():
        raise InputError(f"{sweep_folder} is not the folder of a sweep that has ended.")
    rows = []
    for listed in read_index(sweep_folder):
        experiment = sweep_folder.resolve().name.removesuffix("-tuning")
        row = Row(experiment, listed["arm"], spelt(listed["settings"]), listed["seed"], 1, *[math.nan] * 4)
        rows.append(_on_the_ring(row, listed) if "scores" in listed else _on_images(row, sweep_folder, listed))
    return rows


def _on_the_ring(row: Row, listed: Listed) -> Row:
    scores = listed["scores"]
    shift = scores["shifting_difference"]
    return row._replace(
        diverged=int(scores["diverged"]),
        score=scores["modes"],
        oscillation=scores["oscillation"],
        shifting_difference=math.nan if shift is None else shift,
        cpu_seconds=scores["cpu_seconds"],
        good_fraction=scores["good_fraction"],
    )


def _on_images(row: Row, sweep_folder: Path, listed: Listed) -> Row:
    run = read_run(sweep_folder / listed["directory"])
    if run.diverged:
        return row
    comparison = compare([run], at_ends=True)
    found = comparison.settings[0].measures[run.seed]
    return row._replace(
        diverged=0,
        score=float(found.score),
        oscillation=found.oscillation,
        shifting_difference=float(found.shifting_difference),
        cpu_seconds=3600 * found.hours,  # by the clock, which is the same on one free core
        untrained_score=float(comparison.curves[run].values[0]),
    )
