"""The sample grids: reals.png, and the same latents drawn by G_ema as training goes on."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...config.settings import Settings
from ...config.shape import Size
from ...data.dataset import Dataset
from ...engine.streams import stream_seed
from ...ops import pixels
from ...storage.png import save_png
from ..directory import grid_path
from .base import Callback, Training

_SLOW_DEVICE_WORK = 8 * 10**11  # images x pixels x G's parameters: a few seconds on a CPU, before the first step


def grid_shape(settings: Settings, size: Size, device: torch.device, G_size: int) -> tuple[int, int]:
    """Return columns and rows: upstream's, unless that would be more than a small share of the work."""
    grids = 3 + settings.total_images // (settings.snap * max(settings.tick_images, settings.batch))
    # Drawing an image costs about a tenth of training on one, so all grids together stay near 3%.
    side = min(math.isqrt(settings.total_images // (3 * grids)), 32)
    if device.type != "cuda":
        side = min(side, 16, math.isqrt(_SLOW_DEVICE_WORK // (G_size * size.pixels)))
    side = max(side, 4)
    return min(max(7680 // size.width, 7), side), min(max(4320 // size.height, 4), side)


def _choose_items(dataset: Dataset, columns: int, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return the items to show, with a class per row, if there are classes."""
    if dataset.labels.ndim != 1:
        return np.resize(rng.permutation(len(dataset)), columns * rows)
    classes = np.unique(dataset.labels)[:rows]
    members = [rng.permutation(np.flatnonzero(dataset.labels == label)) for label in classes]
    turns = [divmod(row, len(classes)) for row in range(rows)]
    return np.concatenate(
        [members[which].take(np.arange(columns) + turn * columns, mode="wrap") for turn, which in turns]
    )


class Grids(Callback):
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def on_start(self, training: Training) -> None:
        settings, device = training.settings, training.processes.device
        G: Any = training.G
        weights = sum(parameter.numel() for parameter in G.parameters())
        self.columns, rows = grid_shape(settings, self.dataset.info.size, device, weights)
        rng = np.random.default_rng(stream_seed(settings.seed, "grid"))
        z = rng.standard_normal((self.columns * rows, G.z_dim), np.float32)
        reals, labels, _ = self.dataset.load(_choose_items(self.dataset, self.columns, rows, rng))
        self.inputs = [torch.from_numpy(array).to(device).split(settings.batch_gpu) for array in (z, labels)]
        if training.is_new:
            save_png(pixels.tile(torch.from_numpy(reals), self.columns), training.directory / "reals.png")
            self._save_fakes(training, training.directory / "fakes_init.png")

    def on_snapshot(self, training: Training, path: Path) -> None:
        self._save_fakes(training, grid_path(path))

    @torch.no_grad()
    def _save_fakes(self, training: Training, path: Path) -> None:
        G = training.G_ema
        fakes = [pixels.quantise(G(z, c, noise_mode="const")).cpu() for z, c in zip(*self.inputs, strict=True)]
        save_png(pixels.tile(torch.cat(fakes), self.columns), path)
