"""A table of images whose styles come partly from a row's seed and partly from a column's."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch

from ..errors import InputError
from ..ops import pixels
from ..storage.own_files import check_replaceable
from ..storage.png import save_png
from .sampler import Sampler

log = logging.getLogger(__name__)


def mix_styles(
    sampler: Sampler,
    rows: Sequence[int],
    columns: Sequence[int],
    styles: Sequence[int] | None,
    outdir: Path,
    overwrite: bool = False,
) -> None:
    available = sampler.G.num_ws
    if available == 1:
        raise InputError("This network has no styles to mix: it is not a StyleGAN2.")
    taken = list(styles or range(min(7, available)))
    if max(taken) >= available:
        raise InputError(f"--styles has {max(taken)}, but this network's styles are 0 to {available - 1}.")
    sampler.check_grid((len(rows) + 1) * (len(columns) + 1))
    top = [(column, column) for column in columns]
    body = [(row, column) for row in rows for column in (row, *columns)]
    names = {(row, column): f"{row}-{column}.png" for row, column in (*top, *body)}
    check_replaceable(outdir, [*names.values(), "grid.png"], overwrite)
    label = sampler.label()
    ws = {seed: sampler.styles([seed], label) for seed in (*rows, *columns)}

    def image(row: int, column: int) -> torch.Tensor:
        mixed = ws[row].clone()
        mixed[:, taken] = ws[column][:, taken]
        (picture,) = sampler.render(mixed)
        save_png(picture, outdir / names[row, column])
        return picture

    cells = [image(row, column) for row, column in (*top, *body)]
    corner = torch.zeros_like(cells[0])
    save_png(pixels.tile(torch.stack([corner, *cells]), len(columns) + 1), outdir / "grid.png")
    log.info(f"Wrote grid.png and its images to {outdir}")
