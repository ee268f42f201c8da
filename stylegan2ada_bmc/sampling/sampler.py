"""A snapshot's generator with a user's choices of class, truncation and noise."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .. import ops
from ..data.pictures import MAX_PIXELS
from ..errors import InputError
from ..ops import pixels
from ..runtime.devices import choose_device
from ..snapshots import load_snapshot

log = logging.getLogger(__name__)


@dataclass
class Sampler:
    network: str
    class_index: int | None = None
    trunc: float = 1.0
    noise_mode: str = "const"
    device: str = "auto"
    ops: str = "auto"
    fp32: bool = False

    def __post_init__(self) -> None:
        self.where = choose_device(self.device)
        ops.set_backend(self.ops)
        ops.describe_backend(self.where)
        torch.backends.cudnn.allow_tf32 = False
        self.G = load_snapshot(self.network).networks["G_ema"].build().to(self.where)
        if self.G.c_dim == 0 and self.class_index is not None:
            log.warning("--class is ignored, because the network is unconditional.")

    def label(self) -> Tensor:
        """[1, c_dim]."""
        classes = self.G.c_dim
        if classes and (self.class_index is None or self.class_index >= classes):
            raise InputError(f"This network is conditional: give --class, from 0 to {classes - 1}.")
        return (torch.arange(classes, device=self.where)[None] == (self.class_index or 0)).float()

    def styles(self, seeds: Sequence[int], label: Tensor) -> Tensor:
        """The truncated ws of each seed, whose z is drawn as upstream draws it."""
        z = np.stack([np.random.RandomState(seed).randn(self.G.z_dim) for seed in seeds]).astype(np.float32)
        return self.G.mapping(torch.from_numpy(z).to(self.where), label.expand(len(z), -1), self.trunc)

    def render(self, ws: Tensor) -> Tensor:
        """uint8 images, on the CPU."""
        return pixels.quantise(self.G.synthesis(ws.to(self.where), self.noise_mode, self.fp32)).cpu()

    def check_grid(self, cells: int) -> None:
        if cells * self.G.img_resolution**2 > MAX_PIXELS:
            raise InputError(f"A grid of {cells} images is past the limit of {MAX_PIXELS:,} pixels for one picture.")
