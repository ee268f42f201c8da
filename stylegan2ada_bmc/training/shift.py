"""Two measures of G on fixed latents: the BMC paper's shifting difference, and how varied its images are."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from .. import pixels
from .trainer import Trainer


class Probe:
    def __init__(self, trainer: Trainer) -> None:
        dataset, rng = trainer.dataset, np.random.default_rng(0)
        count = max(4, min(64, 2**18 // dataset.info.resolution**2))
        z = rng.standard_normal((count, trainer.G.z_dim), np.float32)
        reals, labels, _ = dataset.load(rng.integers(len(dataset), size=count))
        self.trainer, self.inputs = (
            trainer,
            [torch.from_numpy(array).to(trainer.processes.device) for array in (z, labels)],
        )
        self.real_spread = max(pixels.to_float(torch.from_numpy(reals)).std(0).mean().item(), 1e-6)

    def _images(self) -> Tensor:
        # Float32, because half precision's rounding is as large as the shift.
        images = self.trainer.G.eval()(*self.inputs, noise_mode="const", force_fp32=True)
        self.trainer.G.train()
        return images

    @contextmanager
    def around_iteration(self) -> Iterator[None]:
        before = self._images()
        yield
        after = self._images()
        shift, diversity = (
            (after - before).square().mean((1, 2, 3)).sqrt(),
            after.clamp(-1, 1).std(0).mean() / self.real_spread,
        )
        self.trainer.statistics.add({"Progress/shifting_difference": shift, "Progress/diversity": diversity})
