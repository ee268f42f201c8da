"""A GAN on a ring of 8 Gaussians, under train.py's own objectives and controllers.

The runs' networks are stacked, so that one batched product serves them all. Each has its own seed and gains.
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
from ..config.settings import Settings
from ..controllers import DiscriminatorPass, Terms
from ..engine.control import create_controllers
from ..engine.plugins import Plugins
from ..engine.streams import stream_seed
from ..runtime.processes import Processes

SIGMA = 0.05
MODES = torch.tensor([[math.sin(k * math.pi / 4), math.cos(k * math.pi / 4)] for k in range(8)])
EVALUATIONS, _EVALUATED_SAMPLES = 20, 2500
MAX_SIDE_BY_SIDE = 256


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
        x = product(bias, x.relu_() if layer else x, weight)
    return x


def coverage(points: Tensor) -> tuple[int, float]:
    """Return the modes with over 2% of the points within 3σ, and the share of points within 3σ of any."""
    near = (torch.cdist(points.nan_to_num(1e6, 1e6, -1e6).clamp(-1e6, 1e6), MODES) < 3 * SIGMA).float().mean(0)
    return int((near > 0.02).sum()), near.sum().item()


class Ring:
    def __init__(self, runs: Sequence[Settings], size: Size, plugins: Plugins = Plugins()) -> None:
        """Build the networks of runs that share their loss, and which controllers they have."""
        self.size = size
        self.game = loss.OBJECTIVES[runs[0].loss]
        self.penalties = torch.tensor([[run.gamma, run.r2_gamma] for run in runs]).T[:, :, None, None]
        self.streams = [torch.Generator().manual_seed(stream_seed(run.seed, "ring")) for run in runs]
        self.G = _Stack(size.G, self.streams, is_generator=True)
        self.D = _Stack(size.D, self.streams, is_generator=False)
        self.optimizers = {net: torch.optim.RMSprop(net.tensors, size.rate, foreach=True) for net in (self.G, self.D)}
        # Views of each run's own part of D, for the controllers that change weights.
        parts = [[tensor.detach()[index] for tensor in self.D.tensors] for index in range(len(runs))]
        self.heads = [nn.ParameterList(part[-2:]) for part in parts]
        alone = Processes(torch.device("cpu"))
        self.controllers = [
            create_controllers(run, (2,), 0, part, alone, plugins, compact=False)
            for run, part in zip(runs, parts, strict=True)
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
        (r1, r2), no_labels = self.penalties, torch.empty(self.size.batch, 0)
        reals = self._reals().requires_grad_(bool(r1.any()))
        fakes = self.G(self._normal(self.size.G[0])).detach().requires_grad_(bool(r2.any()))
        real, fake = self.D(reals), self.D(fakes)
        losses, terms = self.game.discriminator(real, fake), []
        for weight, logits, points in ((r1, real, reals), (r2, fake, fakes)):
            if points.requires_grad:
                losses = losses + weight / 2 * loss.gradient(logits, points).square().sum(2, keepdim=True)
        if self.controllers[0]:
            own_weights = zip(*(tensor.unbind() for tensor in self.D.tensors), strict=True)
            loss_of_D, runs = self.game.discriminator, zip(own_weights, real, fake, reals, fakes, strict=True)
            for group, (weights, a, b, x, y) in zip(self.controllers, runs, strict=True):
                shown = DiscriminatorPass(a, b, x, y, no_labels, no_labels, partial(_run, weights), loss_of_D)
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
    runs: Sequence[Settings], size: Size, steps: int, plugins: Plugins = Plugins()
) -> tuple[dict[str, Any], dict[int, Tensor]]:
    """Return each run's scores over the last 30% of its steps, and samples by step."""
    ring, samples, shifts = Ring(runs, size, plugins), {}, {}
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
