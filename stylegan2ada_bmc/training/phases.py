"""What each phase of an iteration minimises. Nothing here steps an optimiser or knows of processes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import loss
from ..augment import AugmentPipe
from ..controllers import Controller, DiscriminatorPass, Terms
from .settings import Settings
from .streams import Streams

G_REG_INTERVAL, D_REG_INTERVAL = 4, 16


class Pass(NamedTuple):
    """The part of a process's batch that goes through the networks at once."""

    reals: Tensor
    labels: Tensor
    first: int = 0  # where it starts in the batch


# The scalar to minimise, and values to log by name.
Outcome = tuple[Tensor, dict[str, Tensor]]


class Phase(NamedTuple):
    name: str
    network: str  # the one that it trains
    interval: int
    objective: Callable[[Pass], Outcome] | None  # None if its weight is zero


@dataclass
class Objectives:
    settings: Settings
    G: Any
    D: Any
    augment: AugmentPipe
    path_length_penalty: loss.PathLengthPenalty
    controllers: Sequence[Controller]
    streams: Streams
    draw_labels: Callable[[int], Tensor]

    def phases(self) -> list[Phase]:
        return [
            Phase("Gmain", "G", 1, self.generator_main),
            Phase("Greg", "G", G_REG_INTERVAL, self.generator_reg if self.settings.pl_weight else None),
            Phase("Dmain", "D", 1, self.discriminator_main),
            Phase("Dreg", "D", D_REG_INTERVAL, self.discriminator_reg if self.settings.gamma else None),
        ]

    def generator_main(self, batch: Pass) -> Outcome:
        fakes, labels, _ = self.generate(len(batch.reals))
        fake = self.score(fakes, labels)
        losses = loss.generator_loss(fake)
        terms = [controller.generator_terms(fake, batch.first) for controller in self.controllers]
        return _controlled(losses, terms, {"Loss/G/loss": losses, **_scores("fake", fake)})

    def generator_reg(self, batch: Pass) -> Outcome:
        fakes, _, ws = self.generate(max(1, len(batch.reals) // 2))
        penalty = self.path_length_penalty(loss.path_length(fakes, ws, self.normal(*fakes.shape)))
        losses = self.settings.pl_weight * penalty
        return G_REG_INTERVAL * losses.mean(), {"Loss/pl_penalty": penalty, "Loss/G/reg": losses}

    def discriminator_main(self, batch: Pass) -> Outcome:
        fakes, labels, _ = self.generate(len(batch.reals))
        # Two calls, because one joined batch would mix real and fake in the minibatch statistics.
        fake, real = self.score(fakes, labels), self.score(batch.reals, batch.labels)
        losses = loss.discriminator_loss(real, fake)
        replay = partial(self.score, rng=self.streams.replay)
        seen = DiscriminatorPass(real, fake, batch.reals, fakes, batch.labels, labels, replay)
        terms = [controller.discriminator_terms(seen) for controller in self.controllers]
        return _controlled(losses, terms, {"Loss/D/loss": losses, **_scores("fake", fake), **_scores("real", real)})

    def discriminator_reg(self, batch: Pass) -> Outcome:
        reals = batch.reals.detach().requires_grad_()
        real = self.score(reals, batch.labels)
        penalty = loss.r1_penalty(real, reals)
        losses = self.settings.gamma / 2 * penalty
        logged = {"Loss/r1_penalty": penalty, "Loss/D/reg": losses, **_scores("real", real)}
        return D_REG_INTERVAL * losses.mean(), logged

    def score(self, images: Tensor, labels: Tensor, rng: torch.Generator | None = None) -> Tensor:
        return self.D(self.augment(images, rng or self.streams.augmentation), labels)

    def generate(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Images, their labels and their ws."""
        labels, rng = self.draw_labels(count), self.streams.latents
        ws = self.G.mapping(self.normal(count, self.G.z_dim), labels)
        if self.settings.style_mixing:
            others = self.G.mapping(self.normal(count, self.G.z_dim), labels, skip_w_avg_update=True)
            mixes = torch.rand((), generator=rng, device=ws.device) < self.settings.style_mixing
            cutoff = torch.randint(1, ws.shape[1], (), generator=rng, device=ws.device)
            ws = torch.where(mixes & (torch.arange(ws.shape[1], device=ws.device)[:, None] >= cutoff), others, ws)
        return self.G.synthesis(ws, rng=rng), labels, ws

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.streams.latents, device=self.augment.p.device)


def _scores(kind: str, logits: Tensor) -> dict[str, Tensor]:
    return {f"Loss/scores/{kind}": logits, f"Loss/signs/{kind}": logits.detach().sign()}


def _controlled(losses: Tensor, terms: list[Terms], logged: dict[str, Tensor]) -> Outcome:
    merged = {name: term for group in terms for name, term in group.items()}
    return sum(merged.values(), losses.mean()), logged | merged
