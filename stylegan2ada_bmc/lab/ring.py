"""A GAN on a ring of 8 Gaussians, under train.py's own objectives and controllers.

The seeds' networks are stacked, so that one batched product serves them all. Each has its own controllers.
"""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from .. import loss
from ..controllers import DiscriminatorPass, Terms
from ..processes import Processes
from ..training.control import create_controllers
from ..training.settings import Settings
from ..training.streams import stream_seed

SIGMA = 0.05
MODES = torch.tensor([[math.sin(k * math.pi / 4), math.cos(k * math.pi / 4)] for k in range(8)])
EVALUATIONS, _EVALUATED_SAMPLES = 20, 2500


class Size(NamedTuple):
    G: tuple[int, ...]
    D: tuple[int, ...]
    batch: int
    rate: float


SIZES = {
    "small": Size((16, 64, 64, 2), (2, 128, 128, 1), 128, 2e-4),
    "paper": Size((32, 128, 128, 2), (2, 512, 512, 1), 512, 1e-4),
}


class _Stack:
    """One ReLU network per seed."""

    def __init__(self, widths: Sequence[int], streams: Sequence[torch.Generator], is_generator: bool) -> None:
        def uniform(shape: tuple[int, int], bound: float) -> Tensor:
            return torch.stack([(2 * torch.rand(shape, generator=rng) - 1) * bound for rng in streams]).requires_grad_()

        self.tensors: list[Tensor] = []
        for inputs, outputs in itertools.pairwise(widths):
            bounds = (math.sqrt(3 / inputs), 0.0) if is_generator else (inputs**-0.5,) * 2
            self.tensors += [uniform((inputs, outputs), bounds[0]), uniform((1, outputs), bounds[1])]

    def __call__(self, x: Tensor) -> Tensor:
        return _run(self.tensors, x)


def _run(tensors: Sequence[Tensor], x: Tensor, _labels: object = None) -> Tensor:
    product = torch.baddbmm if x.ndim == 3 else torch.addmm
    for layer, (weight, bias) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        x = product(bias, x.relu() if layer else x, weight)
    return x


def coverage(points: Tensor) -> tuple[int, float]:
    """The modes with over 2% of the points within 3σ, and the share of points within 3σ of any."""
    near = (torch.cdist(points.nan_to_num(1e6, 1e6, -1e6).clamp(-1e6, 1e6), MODES) < 3 * SIGMA).float().mean(0)
    return int((near > 0.02).sum()), near.sum().item()


class Ring:
    def __init__(self, settings: Settings, size: Size, seeds: Sequence[int]) -> None:
        self.settings, self.size, self.game = settings, size, loss.OBJECTIVES[settings.loss]
        self.streams = [torch.Generator().manual_seed(stream_seed(seed, "ring")) for seed in seeds]
        self.G, self.D = _Stack(size.G, self.streams, True), _Stack(size.D, self.streams, False)
        self.optimizers = {net: torch.optim.RMSprop(net.tensors, size.rate) for net in (self.G, self.D)}
        # Views of each seed's own part of D, for the controllers that change weights.
        parts = [[tensor.detach()[index] for tensor in self.D.tensors] for index in range(len(seeds))]
        self.heads = [nn.ParameterList(part[-2:]) for part in parts]
        alone = Processes(torch.device("cpu"))
        self.controllers = [
            create_controllers(settings.with_seed(seed), (2,), 0, part, alone, compact=False)
            for seed, part in zip(seeds, parts, strict=True)
        ]

    def _normal(self, width: int) -> Tensor:
        return torch.stack([torch.randn(self.size.batch, width, generator=rng) for rng in self.streams])

    def _reals(self) -> Tensor:
        modes = torch.stack([torch.randint(8, (self.size.batch,), generator=rng) for rng in self.streams])
        return MODES[modes] + SIGMA * self._normal(2)

    def _step(self, network: _Stack, losses: Tensor, terms: list[Terms]) -> None:
        self.optimizers[network].zero_grad()
        total = losses.flatten(1).mean(1).sum()
        sum((term for group in terms for term in group.values()), total).backward(inputs=network.tensors)
        self.optimizers[network].step()

    def iterate(self) -> None:
        for controller in itertools.chain(*self.controllers):
            controller.begin_iteration()
        self._train_discriminator()
        fake = self.D(self.G(self._normal(self.size.G[0])))
        losses = self.game.generator(self.D(self._reals()) if self.game.relativistic else fake, fake)
        pairs = zip(self.controllers, fake.unbind(), strict=True)
        self._step(self.G, losses, [controller.generator_terms(b) for group, b in pairs for controller in group])

    def _train_discriminator(self) -> None:
        settings, no_labels = self.settings, torch.empty(self.size.batch, 0)
        reals = self._reals().requires_grad_(settings.gamma > 0)
        fakes = self.G(self._normal(self.size.G[0])).detach().requires_grad_(settings.r2_gamma > 0)
        real, fake = self.D(reals), self.D(fakes)
        losses, terms = self.game.discriminator(real, fake), []
        for weight, logits, points in ((settings.gamma, real, reals), (settings.r2_gamma, fake, fakes)):
            if weight:
                losses = losses + weight / 2 * loss.gradient(logits, points).square().sum(2, keepdim=True)
        if self.controllers[0]:
            own_weights = zip(*(tensor.unbind() for tensor in self.D.tensors), strict=True)
            for group, weights, *seen in zip(self.controllers, own_weights, real, fake, reals, fakes, strict=True):
                shown = DiscriminatorPass(*seen, no_labels, no_labels, partial(_run, weights), self.game.discriminator)  # type: ignore[call-arg]
                terms += [controller.discriminator_terms(shown) for controller in group]
        self._step(self.D, losses, terms)
        for group, head in zip(self.controllers, self.heads, strict=True):
            for controller in group:
                controller.after_discriminator_step(head)

    @torch.no_grad()
    def samples(self) -> Tensor:
        z = torch.randn(_EVALUATED_SAMPLES, self.size.G[0], generator=torch.Generator().manual_seed(0))
        return self.G(z.expand(len(self.streams), -1, -1))


def train_ring(
    settings: Settings, size: Size, seeds: Sequence[int], steps: int
) -> tuple[dict[str, Any], dict[int, Tensor]]:
    """Each seed's scores over the last 30% of the run, and samples by step."""
    ring, samples, shifts = Ring(settings, size, seeds), {}, {}
    stops = {math.ceil(steps * part / EVALUATIONS) for part in range(1, EVALUATIONS + 1)}
    for step in trange(1, steps + 1, leave=False, disable=None):
        before = ring.samples() if step in stops else None
        ring.iterate()
        if before is not None:
            samples[step] = ring.samples()
            shifts[step] = (samples[step] - before).square().mean((1, 2)).sqrt()
    late = [step for step in samples if step > 0.7 * steps]
    covered = np.array([[coverage(points) for points in samples[step]] for step in late])
    modes, good = covered.mean(0).T.tolist()
    shift = torch.stack([shifts[step] for step in late]).mean(0).tolist()
    scores = {
        "modes": modes,
        "good_fraction": good,
        "oscillation": np.ptp(covered[:, :, 0], axis=0).tolist(),
        "shifting_difference": [value if math.isfinite(value) else None for value in shift],
        "diverged": [not bool((points.norm(dim=1).median() < 10).item()) for points in samples[steps]],
    }
    return scores, samples
