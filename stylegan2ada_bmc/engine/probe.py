"""Two measures of G on fixed latents: the BMC paper's shifting difference, and how varied its images are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from ..ops import pixels
from .engine import Engine


class Probe:
    def __init__(self, engine: Engine, load: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, object]]) -> None:
        """`load` gives the pixels and the labels of the data's items."""
        rng = np.random.default_rng(0)
        count = max(4, min(64, 2**18 // engine.info.size.pixels))
        z = rng.standard_normal((count, engine.G.z_dim), np.float32)
        reals, labels, _ = load(rng.integers(len(engine.dataset), size=count))
        self.engine = engine
        self.inputs = [torch.from_numpy(array).to(engine.processes.device) for array in (z, labels)]
        self.real_spread = max(pixels.to_float(torch.from_numpy(reals)).std(0).mean().item(), 1e-6)

    def _images(self) -> Tensor:
        # Float32, because half precision's rounding is as large as the shift.
        with self.engine.repeatably(0):
            images = self.engine.G.eval()(*self.inputs, noise_mode="const", force_fp32=True)
        self.engine.G.train()
        return images

    @contextmanager
    def around_iteration(self) -> Iterator[None]:
        before = self._images()
        yield
        after = self._images()
        shift = (after - before).square().mean((1, 2, 3)).sqrt()
        diversity = after.clamp(-1, 1).std(0).mean() / self.real_spread
        self.engine.statistics.add({"Progress/shifting_difference": shift, "Progress/diversity": diversity})
