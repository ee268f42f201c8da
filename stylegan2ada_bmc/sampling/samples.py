"""A picture for each seed, their grid, and a looping video through them."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError
from ..ops import pixels
from ..storage.own_files import check_replaceable
from ..storage.png import save_png
from .directions import offset_for
from .points import Point, PointReader, Seeds
from .sampler import Sampler
from .video import check_video, save_video

log = logging.getLogger(__name__)

_GRID, _VIDEO = "grid.png", "interpolation.mp4"


def generate(
    sampler: Sampler,
    seeds: Seeds,
    outdir: str | Path,
    *,
    grid: bool = False,
    video: bool = False,
    frames: int = 60,
    zoom: int = 1,
    move: Mapping[int, float] | None = None,
    styles: Iterable[int] | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a picture for each seed with each of the sampler's classes, and for each row of a W file.

    The video takes `frames` from each picture to the next, and from the last to the first. `move` has a distance for
    each of some principal directions, and changes the layers in `styles`, or all. Returns the files.
    """
    outdir, points = Path(outdir).expanduser(), PointReader(sampler).read(seeds)
    names = [f"{point.name}.png" for point in points]
    extras = []
    if grid:
        sampler.check_grid(len(points))
        extras.append(_GRID)
    if video:
        if len(points) < 2:
            raise InputError("--video needs at least two seeds, classes or rows of a W file.")
        check_video(*sampler.size, frames, zoom)
        extras.append(_VIDEO)
    if styles is not None and not move:
        raise InputError("--styles names the layers that --move changes: give --move too.")
    check_replaceable(outdir, [*names, *extras], overwrite)
    offset = offset_for(sampler, move, styles) if move else 0

    def styles_of(points: Iterable[Point]) -> Iterator[Tensor]:
        return (sampler.styles_of(point) + offset for point in points)

    cells = []
    for name, picture in zip(names, sampler.stream(styles_of(points), len(points), "pictures", True), strict=True):
        save_png(picture, outdir / name)
        if grid:
            cells.append(picture)
    if grid:
        save_png(pixels.tile(torch.stack(cells), _columns(sampler, points)), outdir / _GRID)
    if video:
        path = _eased(styles_of([*points, points[0]]), frames)
        save_video(sampler.stream(path, len(points) * frames, "frames"), outdir / _VIDEO, 30, zoom)
    written = ", ".join([f"{len(points)} image(s)", *extras])
    log.info(f"Wrote {written} to {outdir}")
    return [outdir / name for name in (*names, *extras)]


def _columns(sampler: Sampler, points: Sequence[Point]) -> int:
    """Several classes get a column each. Otherwise the grid is about square."""
    if all(point.ws is None for point in points) and len(sampler.labels) > 1:
        return len(sampler.labels)
    return math.ceil(math.sqrt(len(points)))


def _eased(stops: Iterable[Tensor], frames: int) -> Iterator[Tensor]:
    """Straight lines in W that ease in and out."""
    for start, end in itertools.pairwise(stops):
        for frame in range(frames):
            yield start.lerp(end, math.sin(math.pi / 2 * frame / frames) ** 2)
