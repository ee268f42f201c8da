"""A table of images whose styles come partly from a row's seed and partly from a column's."""

import logging
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError
from ..ops import pixels
from ..storage.own_files import check_replaceable
from ..storage.png import save_png
from .points import Point, PointReader, Seeds
from .sampler import Sampler

log = logging.getLogger(__name__)


def coarse_layers(num_ws: int) -> range:
    """Return the first 7 of a 1024-pixel network's 18 layers, and as large a share of any other's."""
    return range(round(num_ws * 7 / 18))


def mixed(ws: Tensor, other: Tensor, layers: list[int]) -> Tensor:
    """Return `ws`, [num_ws, w_dim], with those layers from `other`."""
    ws = ws.clone()
    ws[layers] = other[layers]
    return ws


def mix_styles(
    sampler: Sampler,
    rows: Seeds,
    cols: Seeds,
    outdir: str | Path,
    *,
    styles: Iterable[int] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write each row's picture with the layers in `styles` from each column, and return the table's file."""
    sampler.require_styles("mix")
    layers = sampler.layers(coarse_layers(sampler.G.num_ws) if styles is None else styles)
    outdir, reader = Path(outdir).expanduser(), PointReader(sampler)
    down, across = reader.read(rows), reader.read(cols)
    if len({point.label for point in (*down, *across) if point.ws is None}) > 1:
        raise InputError("Style mixing takes one --class.")
    sampler.check_grid((len(down) + 1) * (len(across) + 1))
    pairs = [(column, column) for column in across] + [(row, column) for row in down for column in (row, *across)]
    names = [f"{_short_name(row)}-{_short_name(column)}.png" for row, column in pairs]
    check_replaceable(outdir, [*names, "grid.png"], overwrite)
    ws = {point: sampler.styles_of(point) for point in (*down, *across)}
    mixes = (mixed(ws[row], ws[column], layers) for row, column in pairs)
    cells = []
    for name, picture in zip(names, sampler.stream(mixes, len(pairs), "mixes", stills=True), strict=True):
        save_png(picture, outdir / name)
        cells.append(picture)
    corner = torch.zeros_like(cells[0])
    save_png(pixels.tile(torch.stack([corner, *cells]), len(across) + 1), outdir / "grid.png")
    log.info(f"Wrote grid.png and its images to {outdir}. The columns give layers {', '.join(map(str, layers))}.")
    return outdir / "grid.png"


def _short_name(point: Point) -> str:
    return point.name if point.seed is None else str(point.seed)
