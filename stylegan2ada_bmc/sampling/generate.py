"""Images from seeds, or from styles that a projection found."""

import itertools
import logging
import math
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from ..errors import InputError
from ..ops import pixels
from ..storage.own_files import check_replaceable
from ..storage.png import save_png
from .sampler import Sampler
from .video import save_video

log = logging.getLogger(__name__)


def from_seeds(
    sampler: Sampler, seeds: Sequence[int], outdir: Path, grid: bool = False, frames: int = 0, overwrite: bool = False
) -> None:
    """With `frames`, also a video that takes so many from each seed to the next."""
    label, cells = sampler.label(), []
    sampler.check_grid(len(seeds) * grid)
    names = {seed: f"seed{seed:04d}.png" for seed in seeds}
    extras = []
    if grid:
        extras.append("grid.png")
    if frames:
        extras.append("interpolation.mp4")
    check_replaceable(outdir, [*names.values(), *extras], overwrite)
    for seed in tqdm(seeds, unit=" images", delay=1, leave=False, disable=None):
        (image,) = sampler.render(sampler.styles([seed], label))
        save_png(image, outdir / names[seed])
        if grid:
            cells.append(image)
    if grid:
        save_png(pixels.tile(torch.stack(cells), math.ceil(math.sqrt(len(cells)))), outdir / "grid.png")
    if frames:
        path = tqdm(_loop(sampler, seeds, label, frames), total=len(seeds) * frames, delay=1, leave=False, disable=None)
        save_video((sampler.render(ws)[0] for ws in path), outdir / "interpolation.mp4", fps=30)
    written = ", ".join([f"{len(seeds)} image(s)", *extras])
    log.info(f"Wrote {written} to {outdir}")


def _loop(sampler: Sampler, seeds: Sequence[int], label: torch.Tensor, frames: int) -> Iterator[torch.Tensor]:
    """Straight lines in W that ease in and out, and end where they began."""
    for pair in itertools.pairwise([*seeds, seeds[0]]):
        start, end = sampler.styles(pair, label).split(1)
        for frame in range(frames):
            yield start.lerp(end, math.sin(math.pi / 2 * frame / frames) ** 2)


def from_projection(sampler: Sampler, path: Path, outdir: Path, overwrite: bool = False) -> None:
    try:
        ws = torch.from_numpy(np.load(path)["w"].astype(np.float32))
    except (OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not an .npz file with an array of numbers named w.") from error
    rows, width = sampler.G.num_ws, sampler.G.w_dim
    if ws.shape[1:] != (rows, width):
        raise InputError(f"{path} has w of shape {list(ws.shape)}, but this network needs [N, {rows}, {width}].")
    names = [f"proj{index:02d}.png" for index in range(len(ws))]
    check_replaceable(outdir, names, overwrite)
    for name, w in zip(names, ws, strict=True):
        save_png(sampler.render(w[None])[0], outdir / name)
    log.info(f"Wrote {len(ws)} image(s) to {outdir}")
