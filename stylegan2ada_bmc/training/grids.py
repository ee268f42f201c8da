"""The sample grids: reals.png, and the same latents drawn by G_ema as training goes on."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import pixels
from ..data.dataset import Dataset
from .settings import Settings
from .streams import stream_seed

_SLOW_DEVICE_WORK = 8 * 10**11  # images x pixels x G's parameters: a few seconds on a CPU, before the first step


def grid_shape(settings: Settings, resolution: int, device: torch.device, G_size: int) -> tuple[int, int]:
    """Columns and rows. Upstream's grid, unless that would be more than a small share of the work."""
    grids = 3 + settings.total_images // (settings.snap * max(settings.tick_images, settings.batch))
    # Drawing an image costs about a tenth of training on one, so all grids together stay near 3%.
    side = min(math.isqrt(settings.total_images // (3 * grids)), 32)
    if device.type != "cuda":
        side = min(side, 16, math.isqrt(_SLOW_DEVICE_WORK // (G_size * resolution**2)))
    side = max(side, 4)
    return min(max(7680 // resolution, 7), side), min(max(4320 // resolution, 4), side)


def _choose_items(dataset: Dataset, columns: int, rows: int, rng: np.random.Generator) -> np.ndarray:
    """A class per row, if there are classes."""
    if dataset.labels.ndim != 1:
        return np.resize(rng.permutation(len(dataset)), columns * rows)
    classes = np.unique(dataset.labels)[:rows]
    members = [rng.permutation(np.flatnonzero(dataset.labels == label)) for label in classes]
    turns = [divmod(row, len(classes)) for row in range(rows)]
    return np.concatenate(
        [members[which].take(np.arange(columns) + turn * columns, mode="wrap") for turn, which in turns]
    )


class SampleGrid:
    def __init__(self, settings: Settings, dataset: Dataset, G: Any, device: torch.device) -> None:
        size = sum(parameter.numel() for parameter in G.parameters())
        self.columns, rows = grid_shape(settings, dataset.info.resolution, device, size)
        rng = np.random.default_rng(stream_seed(settings.seed, "grid"))
        z = rng.standard_normal((self.columns * rows, G.z_dim), np.float32)
        reals, labels, _ = dataset.load(_choose_items(dataset, self.columns, rows, rng))
        self.reals = torch.from_numpy(reals)
        self.inputs = [torch.from_numpy(array).to(device).split(settings.batch_gpu) for array in (z, labels)]

    def save_reals(self, path: Path) -> None:
        pixels.save_png(pixels.tile(self.reals, self.columns), path)

    @torch.no_grad()
    def save_fakes(self, G: Any, path: Path) -> None:
        fakes = [pixels.quantise(G(z, c, noise_mode="const")).cpu() for z, c in zip(*self.inputs, strict=True)]
        pixels.save_png(pixels.tile(torch.cat(fakes), self.columns), path)
