"""What a list of seeds stands for: a seed with each label, and every row of a W file."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..config.fields import MAX_SEED
from ..errors import InputError
from .labels import NO_LABEL, Label
from .w_files import as_ws, read_ws

if TYPE_CHECKING:
    from .sampler import Sampler

log = logging.getLogger(__name__)

Seed = int | str | Path | Tensor | np.ndarray  # a number, a W file, or styles themselves
Seeds = Seed | Iterable[Seed]


@dataclass(frozen=True, eq=False, slots=True)
class Point:
    """One picture's place in W: a seed with a label, or given styles."""

    name: str  # the stem of its file
    seed: int | None = None
    label: Label = NO_LABEL
    ws: Tensor | None = None


class PointReader:
    """Numbers the rows of the W files that one command meets: proj00, proj01 and so on."""

    def __init__(self, sampler: "Sampler") -> None:
        self.sampler = sampler
        self._files: dict[Path, list[Point]] = {}
        self._count = 0

    def read(self, seeds: Seeds) -> list[Point]:
        entries: Any = [seeds] if isinstance(seeds, Seed | Integral) else seeds
        if isinstance(seeds, Tensor | np.ndarray) and not torch.as_tensor(seeds).is_floating_point():
            entries = seeds.flatten().tolist()
        points = [point for entry in entries for point in self._points_of(entry)]
        if not points:
            raise InputError("No seed is given.")
        return points

    def _points_of(self, entry: Any) -> list[Point]:
        if isinstance(entry, str | Path):
            return self._of_file(Path(os.path.expanduser(entry)))  # noqa: PTH111 (Path's own raises at ~old.npz)
        if isinstance(entry, Tensor | np.ndarray):
            return self._numbered(as_ws(torch.as_tensor(entry), self.sampler.G, "The array"))
        if not isinstance(entry, Integral) or not 0 <= int(entry) <= MAX_SEED:
            raise InputError(f"{entry!r} is neither a seed from 0 to {MAX_SEED} nor a W file.")
        return _of_seed(int(entry), self.sampler.labels)

    def _of_file(self, path: Path) -> list[Point]:
        key = path.absolute()
        if key not in self._files:
            points = self._files[key] = self._numbered(read_ws(path, self.sampler.G))
            span = f"{points[0].name} is" if len(points) == 1 else f"{points[0].name} to {points[-1].name} are"
            log.info(f"{span} from {path}")
        return self._files[key]

    def _numbered(self, ws: Tensor) -> list[Point]:
        first, self._count = self._count, self._count + len(ws)
        return [Point(f"proj{number:02d}", ws=rows) for number, rows in enumerate(ws, first)]


def _of_seed(seed: int, labels: Sequence[Label]) -> list[Point]:
    if len(labels) == 1:
        return [Point(f"seed{seed:04d}", seed, labels[0])]
    tags = [f"vector{place}" if label.number is None else f"class{label.number}" for place, label in enumerate(labels)]
    return [Point(f"seed{seed:04d}-{tag}", seed, label) for tag, label in zip(tags, labels, strict=True)]
