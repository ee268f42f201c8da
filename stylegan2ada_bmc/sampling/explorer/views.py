"""What the page shows for each position of its controls."""

import copy
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...config.fields import MAX_SEED
from ...errors import InputError
from ...snapshots.best import run_snapshots
from ...snapshots.locate import find_file
from ...snapshots.origin import run_directory_of
from ..directions import directions_within
from ..labels import NO_LABEL, Label
from ..mixing import mixed
from ..points import Point
from ..sampler import Sampler


@dataclass(frozen=True)
class View:
    snapshot: int  # its place in the list
    label: int | str | None  # a class number, or a text as --class takes it
    trunc: float
    seed: int | None
    mix_seed: int | None = None
    first_layer: int = 0
    last_layer: int = 0
    direction: int = 0
    distance: float = 0.0


class Views:
    def __init__(self, network: str | Path, classes: Any, device: str, fp32: bool) -> None:
        self.first = Sampler(network, classes, device=device, fp32=fp32)
        self.first_label = self.first.labels[0] if classes is not None else None
        file = find_file(network).resolve()
        run = run_directory_of(file)
        self.files = sorted({*(run_snapshots(run) if run else []), file})
        self.start = self.files.index(file)
        self.title = run.name if run else file.name
        is_slow = self.first.device.type == "cpu" and self.first.size.pixels > 128**2
        self.sheet_size = 4 if is_slow else 12
        self._sampler = functools.lru_cache(2)(self._load)
        self._directions = functools.lru_cache(32)(lambda at, label: directions_within(self._sampler(at), [label]))
        self._sheet = functools.lru_cache(4)(self._draw_sheet)

    def _load(self, snapshot: int) -> Sampler:
        if snapshot == self.start:
            return self.first
        return Sampler(self.files[snapshot], device=self.first.device, fp32=self.first.fp32)

    def _truncated(self, snapshot: int, trunc: float) -> Sampler:
        sampler = copy.copy(self._sampler(snapshot))
        sampler.trunc = trunc
        return sampler

    def _label(self, view: View) -> Label:
        labelling = self.first.labelling
        if not labelling.width:
            return NO_LABEL
        if view.label is None or view.label == "":
            raise InputError(f"Give the label, as {labelling.width} number(s) with commas between.")
        if isinstance(view.label, int):
            return labelling.of_class(view.label)
        labels = labelling.parse(view.label)
        if len(labels) > 1:
            raise InputError("The page shows one class at a time.")
        return labels[0]

    def picture(self, view: View) -> Tensor:
        """Return uint8 pixels, [C, H, W]."""
        sampler, label = self._truncated(view.snapshot, view.trunc), self._label(view)
        ws = sampler.styles_of(Point("", _checked(view.seed), label))
        if view.mix_seed is not None:
            other = sampler.styles_of(Point("", _checked(view.mix_seed), label))
            ws = mixed(ws, other, sampler.layers(_span(view)))
        if view.distance:
            ws = self._directions(view.snapshot, label).move(ws, {view.direction: view.distance})
        return sampler.draw(ws[None])[0]

    def sheet(self, view: View) -> dict[int, Tensor]:
        """Return the plain pictures of the seeds around the view's."""
        first = _checked(view.seed) // self.sheet_size * self.sheet_size
        return self._sheet(view.snapshot, self._label(view), view.trunc, first)

    def _draw_sheet(self, snapshot: int, label: Label, trunc: float, first: int) -> dict[int, Tensor]:
        sampler, seeds = self._truncated(snapshot, trunc), range(first, min(first + self.sheet_size, MAX_SEED + 1))
        ws = torch.stack([sampler.styles_of(Point("", seed, label)) for seed in seeds])
        return dict(zip(seeds, sampler.render(ws), strict=True))

    def file_name(self, view: View) -> str:
        """Return a name that says how to make the picture again."""
        label = self._label(view)
        parts = [self.files[view.snapshot].stem.removeprefix("network-"), f"seed{view.seed}"]
        if label.number is not None:
            parts.append(f"class{label.number}")
        elif label.values:
            parts.append("vector" + ",".join(f"{value:g}" for value in label.values[:8]))
        if view.trunc != 1:
            parts.append(f"trunc{view.trunc:g}")
        if view.mix_seed is not None:
            parts.append(f"styles{_span(view)[0]}to{_span(view)[-1]}of{view.mix_seed}")
        if view.distance:
            parts.append(f"direction{view.direction}by{view.distance:g}")
        return "-".join(parts) + ".png"


def _span(view: View) -> range:
    first, last = sorted((view.first_layer, view.last_layer))
    return range(first, last + 1)


def _checked(seed: int | None) -> int:
    if seed is None or not 0 <= seed <= MAX_SEED:
        raise InputError(f"A seed is a whole number from 0 to {MAX_SEED}.")
    return seed
