"""A run directory as a comparison sees it, whether it is ours or NVIDIA's."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..config.controllers import GAINS
from ..config.shape import Size
from ..errors import InputError
from ..storage.records import (
    BY_RUN,
    DIVERGED_FILE,
    OPTIONS_FILE,
    method_of,
    own_records,
    read_metric_records,
    read_records,
)
from .arm_record import ArmRecord, read_record
from .identity import PLUG_INS, settings_of


class Method(NamedTuple):
    """How a score was measured. NVIDIA's tool records none of this, and always takes 50,000 samples."""

    samples: int
    data_sha256: str | None
    weights_sha256: str | None
    reals: int | None


@dataclass(frozen=True)
class Scores:
    """One result of one metric, measured in one way, through a run."""

    method: Method
    kimg: np.ndarray
    values: np.ndarray
    is_own: bool  # whether the run measured in this way as it trained


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    seed: int
    settings: dict[str, Any]
    data_name: str
    resolution: int  # which names the networks' blocks, and is a square picture's side
    size: Size
    batch: int
    budget: float  # the kimg that it was to train for
    reached: float
    ticks: list[dict[str, Any]]
    own_metrics: list[str]
    scores: dict[str, list[Scores]]  # by result: the run's own, and any that calc_metrics measured in other ways
    diverged: bool
    label: str = ""  # the name that a sweep's file gave its arm
    rescues: int = 0

    @property
    def name(self) -> str:
        return re.sub(r"^\d+-", "", self.path.name)

    @property
    def has_controller(self) -> bool:
        return any(self.settings.get(key) for key in (*GAINS, PLUG_INS))

    @property
    def scored_itself(self) -> bool:
        return any(scores.is_own for ways in self.scores.values() for scores in ways)

    @property
    def finished(self) -> bool:
        return bool(self.ticks) and images(self.reached) >= images(self.budget)

    def series(self, statistic: str) -> tuple[np.ndarray, np.ndarray]:
        """Return kimg and the statistic's mean, for the ticks that have it."""
        points = [(tick["Progress/kimg"]["mean"], tick[statistic]["mean"]) for tick in self.ticks if statistic in tick]
        return tuple(np.array(points, float).reshape(-1, 2).T)  # type: ignore[return-value]

    def hours_at(self, kimg: np.ndarray | float) -> np.ndarray:
        known, hours = self.series("Timing/total_hours")
        return np.interp(kimg, known, hours) if len(known) else np.nan * np.asarray(kimg)


def images(kimg: float) -> int:
    return round(1000 * kimg)


def _method(record: dict[str, Any]) -> Method:
    return Method(*method_of(record), record.get("num_reals"))


def _scores(path: Path, has_no_metrics: bool) -> dict[str, list[Scores]]:
    curves: dict[tuple[str, Method], dict[float, float]] = {}
    records = read_metric_records(path)
    for record in records:
        # Any other network that was scored in this folder is no point of the run's curve.
        if not (named := re.search(r"snapshot-(\d+)", record.get("snapshot_pkl") or "")):
            continue
        kimg = float(record.get("kimg") or named[1])
        for name, value in record["results"].items():
            if math.isfinite(value):
                curves.setdefault((name, _method(record)), {}).setdefault(kimg, float(value))
    if has_no_metrics:  # then a record that does not say who made it is from calc_metrics
        records = [record for record in records if record.get("scored_by") == BY_RUN]
    own = {(name, _method(record)) for record in own_records(records) for name in record["results"]}
    scores: dict[str, list[Scores]] = {}
    for (name, method), points in curves.items():
        kimgs, values = np.array(sorted(points.items())).T
        scores.setdefault(name, []).append(Scores(method, kimgs, values, (name, method) in own))
    return scores


def _settings(options: dict[str, Any], arm: ArmRecord | None) -> dict[str, Any]:
    """Return the run's settings, with those by which its sweep told its arm from the others."""
    settings = settings_of(options)
    if arm:
        settings |= {name: value for name, value in arm.own.items() if value is not None or name not in settings}
    return settings


def read_run(path: Path, arm: ArmRecord | None = None) -> Run:
    """Read a run as one of that arm, or else of the arm that its directory names, if any."""
    arm = arm or read_record(path)
    try:
        options = json.loads((path / OPTIONS_FILE).read_bytes())
        data = options["training_set_kwargs"]
        _, height, width = options.get("image_shape") or (3, data["resolution"], data["resolution"])
        ticks = read_records(path / "stats.jsonl")
        reached = float(ticks[-1]["Progress/kimg"]["mean"]) if ticks else 0.0
        return Run(
            path=path,
            seed=options["random_seed"],
            settings=_settings(options, arm),
            data_name=re.split(r"[/\\]", data["path"].rstrip("/\\"))[-1].removesuffix(".zip"),
            resolution=data["resolution"],
            size=Size(width, height),
            batch=int(options.get("batch_size", 1)),
            budget=float(options.get("total_kimg", reached)),
            reached=reached,
            ticks=ticks,
            own_metrics=list(options.get("metrics") or ()),
            scores=_scores(path, options.get("metrics") == []),
            diverged=(path / DIVERGED_FILE).exists(),
            label=arm.label if arm else "",
            rescues=len(options.get("rescues", ())),
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as a run directory ({type(error).__name__}: {error}).") from error


def find_runs(paths: list[Path]) -> list[Run]:
    """Read the runs at those paths. A folder of runs stands for all of them."""
    found: dict[Path, None] = {}
    for path in paths:
        inside = (
            [path]
            if (path / OPTIONS_FILE).exists()
            else sorted(file.parent for file in path.glob(f"[!.]*/{OPTIONS_FILE}"))
        )
        if not inside:
            raise InputError(f"{path} is neither a run directory nor a folder of them.")
        found |= dict.fromkeys(run.resolve() for run in inside)
    return [read_run(path) for path in found]
