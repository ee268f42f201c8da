"""Images from seeds, or from styles that a projection found."""

import logging
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from .. import pixels
from ..errors import InputError
from .sampler import Sampler

log = logging.getLogger(__name__)


def from_seeds(sampler: Sampler, seeds: Sequence[int], outdir: Path) -> None:
    label = sampler.label()
    outdir.mkdir(parents=True, exist_ok=True)
    for seed in tqdm(seeds, unit=" images", delay=1, leave=False, disable=None):
        pixels.save_png(sampler.render(sampler.styles([seed], label))[0], outdir / f"seed{seed:04d}.png")
    log.info(f"Wrote {len(seeds)} image(s) to {outdir}")


def from_projection(sampler: Sampler, path: Path, outdir: Path) -> None:
    try:
        ws = torch.from_numpy(np.load(path)["w"].astype(np.float32))
    except (OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not an .npz file with an array of numbers named w.") from error
    rows, width = sampler.G.num_ws, sampler.G.w_dim
    if ws.shape[1:] != (rows, width):
        raise InputError(f"{path} has w of shape {list(ws.shape)}, but this network needs [N, {rows}, {width}].")
    outdir.mkdir(parents=True, exist_ok=True)
    for index, w in enumerate(ws):
        pixels.save_png(sampler.render(w[None])[0], outdir / f"proj{index:02d}.png")
    log.info(f"Wrote {len(ws)} image(s) to {outdir}")
