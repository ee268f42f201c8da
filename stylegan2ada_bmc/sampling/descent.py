"""Finds the w, and the noise, with which a generator comes closest to each of some pictures (Karras et al., 2020)."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import pixels
from ..runtime.devices import without_tf32
from .sampler import Sampler

_AUTOCORRELATION_WEIGHT = 1e5
_SMALLEST_PLANE = 64  # pixels


def learning_rate(progress: float) -> float:
    return 0.1 * min(1, 20 * progress) * math.sin(math.pi / 2 * min(1, 4 - 4 * progress)) ** 2


def autocorrelation(noise: Tensor) -> Tensor:
    """Σ (lag-1 autocorrelation)² over both axes, at every halving down to 64 pixels. It keeps noise from drawing.

    `noise` is [..., H, W], and the sum takes in all its planes.
    """
    planes = noise.reshape(-1, 1, *noise.shape[-2:])
    total = planes.new_zeros(())
    for axis in (2, 3):
        if planes.shape[axis] > 1:  # a single line is its own neighbour
            total = total + (planes * planes.roll(1, axis)).mean((2, 3)).square().sum()
    if planes[0].numel() > _SMALLEST_PLANE and min(planes.shape[2:]) > 1:
        total = total + autocorrelation(F.avg_pool2d(planes, 2))
    return total


class Descent:
    """Every target has the same start and the same random draws, so none depends on the others in its batch."""

    def __init__(
        self, sampler: Sampler, typical: Tensor, lpips: nn.Module, per_layer: bool, steps: int, seed: int
    ) -> None:
        """It starts from the mean of `typical`, [N, w_dim]. With `per_layer`, each layer has a w of its own."""
        self.sampler = sampler
        self.lpips = lpips
        self.steps = steps
        self.seed = seed
        self.G: Any = copy.deepcopy(sampler.G)  # whose stored noise is replaced by the targets'
        self.start = typical.mean(0).expand(self.G.num_ws if per_layer else 1, -1)
        self.sigma = (typical - self.start[0]).square().sum(1).mean().sqrt()
        self._noisy: list[Any] = [layer for layer in self.G.modules() if hasattr(layer, "noise_const")]
        self._noises: list[Tensor] = []

    def run(self, targets: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """After each step, yield the targets' w, [N, 1 or num_ws, w_dim], and the distances that it began with."""
        device, rng = self.sampler.device, torch.Generator().manual_seed(self.seed)
        w = self.start.repeat(len(targets), 1, 1).requires_grad_()
        first = [torch.randn(layer.noise_const.shape[-2:], generator=rng) for layer in self._noisy]
        self._noises = [noise.to(device).repeat(len(targets), 1, 1, 1).requires_grad_() for noise in first]
        optimizer = torch.optim.Adam([w, *self._noises])
        wanted = self._features(pixels.to_float(targets.to(device)))
        for step in range(self.steps):
            progress = step / self.steps
            spread = 0.05 * self.sigma * max(0.0, 1 - progress / 0.75) ** 2
            jitter = spread * torch.randn(self.start.shape, generator=rng).to(device)
            with torch.enable_grad(), without_tf32():
                # A pixel's share of the distance is so small that its gradient would underflow in float16.
                images = self._synthesise(w + jitter, self._noises, fp32=True)
                distances = (self._features(images) - wanted).square().sum(1)
                optimizer.zero_grad()
                (distances.sum() + _AUTOCORRELATION_WEIGHT * sum(map(autocorrelation, self._noises))).backward()
            optimizer.param_groups[0]["lr"] = learning_rate(progress)
            optimizer.step()
            with torch.no_grad():
                for noise in self._noises:
                    noise -= noise.mean((2, 3), keepdim=True)
                    noise /= noise.square().mean((2, 3), keepdim=True).sqrt()
            yield w.detach().clone(), distances.detach()

    @torch.no_grad()
    def render(self, ws: Tensor, target: int) -> Tensor:
        """Return uint8 pictures with the noise that was fitted to one of the last run's targets."""
        with without_tf32():
            images = self._synthesise(ws, [noise[target] for noise in self._noises], self.sampler.fp32)
        return (127.5 * (images + 1)).clamp(0, 255).to(torch.uint8).cpu()  # upstream's projector rounds down

    def _synthesise(self, ws: Tensor, noises: list[Tensor], fp32: bool) -> Tensor:
        for layer, noise in zip(self._noisy, noises, strict=True):
            layer.noise_const = noise
        return self.G.synthesis(ws.to(self.sampler.device).expand(-1, self.G.num_ws, -1), "const", fp32)

    def _features(self, images: Tensor) -> Tensor:
        with without_tf32():
            return self.lpips(pixels.on_white(images))
