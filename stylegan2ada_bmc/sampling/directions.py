"""The principal directions of W, and moving along them (Härkönen et al., 2020)."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError
from ..ops import pixels
from ..storage.own_files import check_replaceable
from ..storage.png import save_png
from .labels import Label
from .points import PointReader, Seeds
from .sampler import Sampler
from .video import check_video, save_video
from .w_files import save_arrays

log = logging.getLogger(__name__)

_SHOWN = 8


@dataclass(frozen=True)
class Directions:
    """The axes of W, from the one along which it varies most."""

    vectors: Tensor  # [w_dim, w_dim]: a unit vector in each row
    deviations: Tensor  # W's standard deviation along each
    mean: Tensor

    def check(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if not 0 <= number < len(self.vectors):
                raise InputError(f"There is no direction {number}: this network's are 0 to {len(self.vectors) - 1}.")

    def move(self, ws: Tensor, distances: Mapping[int, float], styles: Iterable[int] | None = None) -> Tensor:
        """Return `ws`, [..., num_ws, w_dim], moved by so many standard deviations along each of some directions."""
        self.check(distances)
        moved, layers = ws.clone(), slice(None) if styles is None else sorted(set(styles))
        for number, distance in distances.items():
            moved[..., layers, :] += (distance * self.deviations[number] * self.vectors[number]).to(ws.device)
        return moved


def principal_directions(sampler: Sampler) -> Directions:
    """Return the principal components of 10,000 untruncated w of the sampler's classes."""
    return directions_within(sampler, sampler.labels)


def directions_within(sampler: Sampler, labels: Sequence[Label]) -> Directions:
    sampler.require_styles("find directions in")
    w = sampler.typical_styles(labels).cpu().double()
    variances, columns = torch.linalg.eigh(torch.atleast_2d(w.T.cov()))
    vectors = columns.T.flip(0)
    # An eigenvector's sign is the solver's whim, so each is turned to have its largest entry positive.
    vectors = vectors * vectors.gather(1, vectors.abs().argmax(1, keepdim=True)).sign()
    return Directions(vectors.float(), variances.flip(0).clamp(min=0).sqrt().float(), w.mean(0).float())


def offset_for(sampler: Sampler, distances: Mapping[int, float], styles: Iterable[int] | None) -> Tensor:
    """Return what moving so far adds to any picture's styles."""
    sampler.require_styles("move")
    layers = None if styles is None else sampler.layers(styles)
    origin = torch.zeros(sampler.G.num_ws, sampler.G.w_dim, device=sampler.device)
    return principal_directions(sampler).move(origin, distances, layers)


def show_directions(
    sampler: Sampler,
    seeds: Seeds,
    outdir: str | Path,
    *,
    directions: Iterable[int] | None = None,
    distance: float = 2.0,
    steps: int = 7,
    styles: Iterable[int] | None = None,
    video: bool = False,
    frames: int = 120,
    zoom: int = 1,
    overwrite: bool = False,
) -> Directions:
    """Write the directions, and for each seed a table with a row for each, from -`distance` to +`distance`.

    The video has a cell for each direction, which swings both ways once in `frames`.
    """
    sampler.require_styles("find directions in")
    layers = None if styles is None else sampler.layers(styles)
    numbers = list(range(min(_SHOWN, sampler.G.w_dim)) if directions is None else directions)
    if steps < 2 or not numbers:
        raise InputError("A table of directions needs at least one direction and two steps.")
    outdir, points = Path(outdir).expanduser(), PointReader(sampler).read(seeds)
    sampler.check_grid(len(numbers) * steps)
    columns = math.ceil(math.sqrt(len(numbers)))
    names = ["directions.npz", *(f"directions-{point.name}.png" for point in points)]
    if video:
        check_video(columns * sampler.size.width, math.ceil(len(numbers) / columns) * sampler.size.height, frames, zoom)
        names += [f"directions-{point.name}.mp4" for point in points]
    check_replaceable(outdir, names, overwrite)
    found = principal_directions(sampler)
    found.check(numbers)
    save_arrays(outdir / "directions.npz", vectors=found.vectors, deviations=found.deviations, mean=found.mean)

    def pictures(ws: Tensor, moves: list[tuple[int, float]], title: str) -> Iterator[Tensor]:
        return sampler.stream((found.move(ws, dict([move]), layers) for move in moves), len(moves), title)

    table = [(number, step) for number in numbers for step in torch.linspace(-distance, distance, steps).tolist()]
    for point in points:
        ws, stem = sampler.styles_of(point), f"directions-{point.name}"
        save_png(pixels.tile(torch.stack(list(pictures(ws, table, point.name))), steps), outdir / f"{stem}.png")
        if video:
            swing = [distance * math.sin(2 * math.pi * frame / frames) for frame in range(frames)]
            cells = pictures(ws, [(number, step) for step in swing for number in numbers], f"{point.name}'s video")
            save_video(_tiled(cells, len(numbers), columns), outdir / f"{stem}.mp4", 30, zoom)
    shares = found.deviations.square() / found.deviations.square().sum()
    log.info("Share of W's variance: " + ", ".join(f"{number}: {shares[number]:.1%}" for number in numbers))
    log.info(f"Wrote directions.npz and {len(points)} table(s) to {outdir}")
    return found


def _tiled(cells: Iterator[Tensor], count: int, columns: int) -> Iterator[Tensor]:
    for frame in zip(*[cells] * count, strict=True):
        yield pixels.tile(torch.stack(frame), columns)
