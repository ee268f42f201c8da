"""What each phase of an iteration minimises. Nothing here steps an optimiser or knows of processes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from .. import loss
from ..augment import AugmentPipe
from ..config.settings import Settings
from ..controllers import Controller, DiscriminatorPass, Terms
from .streams import Streams


class Pass(NamedTuple):
    """The part of a process's batch that goes through the networks at once.

    It may stand for several of the run's passes. Sample i then belongs to number i % `joined` of those, since the
    minibatch-std groups stride through a batch too.
    """

    reals: Tensor
    labels: Tensor
    first: int = 0  # where it starts in the batch
    fake_labels: Tensor | None = None  # None if the fakes share the reals' labels
    inner_scale: Tensor | None = None  # keeps a penalty's inner gradient within float16's range
    joined: int = 1


# The scalar to minimise, and values to log by name.
Outcome = tuple[Tensor, dict[str, Tensor]]


class Phase(NamedTuple):
    name: str
    network: str  # the one that it trains
    interval: int
    objective: Callable[[Pass], Outcome] | None  # None if it has nothing to do
    drawn_labels: int = 0  # how many each pass needs for its fakes, before passes are joined


class GeneratorNetwork(Protocol):
    """What the phases need of a G."""

    z_dim: int
    mapping: Any  # from latents and labels to ws
    synthesis: Callable[..., Tensor]  # from ws to images


class _Scored(NamedTuple):
    images: Tensor
    labels: Tensor
    logits: Tensor


@dataclass
class Objectives:
    settings: Settings
    G: GeneratorNetwork
    D: Callable[[Tensor, Tensor], Tensor]
    augment: AugmentPipe
    path_length_penalty: loss.PathLengthPenalty
    controllers: Sequence[Controller]
    streams: Streams
    observe_real: Callable[[Tensor], None] = lambda logits: None  # for ADA
    half: torch.dtype = torch.float32  # the networks' narrowest type
    own_loss: loss.Objective | None = None

    def __post_init__(self) -> None:
        settings = self.settings
        self.game = self.own_loss or loss.OBJECTIVES[settings.loss]
        # Where a real and a fake sample meet in one term, they share a label.
        self.pairs_samples = self.game.relativistic or settings.gp_lambda > 0
        self.is_lazy = settings.d_reg_interval > 1
        self.penalises_fakes = settings.r2_gamma > 0 or settings.gp_lambda > 0
        self.repeats = (settings.g_batch or settings.batch) // settings.batch

    def phases(self) -> list[Phase]:
        s = self.settings
        of_path_length = self.generator_reg if s.pl_weight else None
        of_penalties = self.discriminator_reg if self.is_lazy and (s.gamma or self.penalises_fakes) else None
        labels = 0 if self.pairs_samples else s.batch_gpu
        of_G = [
            Phase("Gmain", "G", s.d_steps, self.generator_main, self.repeats * labels),
            Phase("Greg", "G", s.d_steps * s.g_reg_interval, of_path_length, _half_of(s.batch_gpu)),
        ]
        of_D = [
            Phase("Dmain", "D", 1, self.discriminator_main, labels),
            Phase("Dreg", "D", s.d_reg_interval, of_penalties, labels if self.penalises_fakes else 0),
        ]
        return of_D + of_G if s.d_first else of_G + of_D

    def generator_main(self, batch: Pass) -> Outcome:
        repeats = self.repeats
        if repeats > 1:
            batch = batch._replace(reals=batch.reals.repeat(repeats, 1, 1, 1), labels=batch.labels.repeat(repeats, 1))
        fake = self._fakes(batch).logits
        real = self.score(batch.reals, batch.labels) if self.game.relativistic else fake
        losses = self.game.generator(real, fake)
        terms = [_generator_terms(controller, fake, batch.first, repeats) for controller in self.controllers]
        return _controlled(losses.mean(), terms, {"Loss/G/loss": losses, **_scores("fake", fake)})

    def generator_reg(self, batch: Pass) -> Outcome:
        # bfloat16 has not been shown to do for this penalty.
        labels = _fake_labels(batch)[: batch.joined * _half_of(len(batch.reals) // batch.joined)]
        fakes, ws = self.generate(labels, batch.joined, force_fp32=self.half == torch.bfloat16)
        lengths = loss.path_length(fakes, ws, self.normal(*fakes.shape), batch.inner_scale)
        penalty = torch.cat([self.path_length_penalty(part) for part in _by_pass(lengths, batch.joined)])
        losses = self.settings.pl_weight * penalty
        return self.settings.g_reg_interval * losses.mean(), {"Loss/pl_penalty": penalty, "Loss/G/reg": losses}

    def discriminator_main(self, batch: Pass) -> Outcome:
        # Two calls of D, because one joined batch would mix real and fake in its batch statistics.
        fake = self._fakes(batch, tracked=not self.is_lazy and self.settings.r2_gamma > 0)
        real = self._reals(batch, tracked=not self.is_lazy and self.settings.gamma > 0)
        self._show_to_ada(real.logits.detach(), fake.logits.detach(), batch.joined)
        losses = self.game.discriminator(real.logits, fake.logits)
        total = losses.mean()
        logged = {"Loss/D/loss": losses, **_scores("fake", fake.logits), **_scores("real", real.logits)}
        if not self.is_lazy:
            penalty, penalties = self._penalties(real, fake, batch.inner_scale)
            total, logged = total + penalty, logged | penalties
        replay = partial(self.score, rng=self.streams.replay)
        samples = real.images, fake.images, real.labels, fake.labels
        seen = DiscriminatorPass(
            real.logits, fake.logits, *samples, replay, self.game.discriminator, batch.first, self.streams.replay
        )
        return _controlled(total, [controller.discriminator_terms(seen) for controller in self.controllers], logged)

    def _show_to_ada(self, real: Tensor, fake: Tensor, joined: int) -> None:
        """Where only differences of logits count, ADA takes the real ones from halfway to the fakes."""
        if not self.game.shift_invariant:
            self.observe_real(real)
            return
        for reals, fakes in zip(_by_pass(real, joined), _by_pass(fake, joined), strict=True):
            self.observe_real(reals - (reals.mean() + fakes.mean()) / 2)

    def discriminator_reg(self, batch: Pass) -> Outcome:
        fake = self._fakes(batch, tracked=True) if self.penalises_fakes else None
        real = self._reals(batch, tracked=True)
        if not self.game.shift_invariant:
            self.observe_real(real.logits)
        penalty, logged = self._penalties(real, fake, batch.inner_scale)
        return self.settings.d_reg_interval * penalty, logged | _scores("real", real.logits)

    def _penalties(self, real: _Scored, fake: _Scored | None, scale: Tensor | None) -> Outcome:
        settings, weighted = self.settings, {}
        if settings.gamma:
            weighted["Loss/r1_penalty"] = settings.gamma / 2, loss.squared_gradient(real.logits, real.images, scale)
        if fake and settings.r2_gamma:
            weighted["Loss/r2_penalty"] = settings.r2_gamma / 2, loss.squared_gradient(fake.logits, fake.images, scale)
        if fake and settings.gp_lambda:
            share = torch.rand(len(real.images), 1, 1, 1, generator=self.streams.latents, device=real.images.device)
            between = real.images.lerp(fake.images, share).detach().requires_grad_()
            weighted["Loss/gp_penalty"] = (
                settings.gp_lambda,
                loss.gradient_penalty(self.score(between, real.labels), between, scale),
            )
        if not weighted:
            return real.logits.new_zeros(()), {}
        losses = torch.stack([weight * penalty for weight, penalty in weighted.values()]).sum(0)
        return losses.mean(), {"Loss/D/reg": losses} | {name: penalty for name, (_, penalty) in weighted.items()}

    def _reals(self, batch: Pass, tracked: bool) -> _Scored:
        images = batch.reals.detach().requires_grad_(tracked)
        return _Scored(images, batch.labels, self.score(images, batch.labels))

    def _fakes(self, batch: Pass, tracked: bool = False) -> _Scored:
        labels = _fake_labels(batch)
        images, _ = self.generate(labels, batch.joined)
        images = images.detach().requires_grad_() if tracked else images
        return _Scored(images, labels, self.score(images, labels))

    def score(self, images: Tensor, labels: Tensor, rng: torch.Generator | None = None) -> Tensor:
        return self.D(self.augment(images, rng or self.streams.augmentation), labels)

    def generate(self, labels: Tensor, joined: int = 1, **options: bool) -> tuple[Tensor, Tensor]:
        """Return images and their ws. Each of the `joined` passes mixes styles in its own way."""
        shape, rng = (len(labels), self.G.z_dim), self.streams.latents
        ws = self._map(self.normal(*shape), labels, joined)
        if self.settings.style_mixing:
            others = self.G.mapping(self.normal(*shape), labels, skip_w_avg_update=True)
            mixes = torch.rand((joined, 1, 1), generator=rng, device=ws.device) < self.settings.style_mixing
            cutoff = torch.randint(1, ws.shape[1], (joined, 1, 1), generator=rng, device=ws.device)
            mixed = mixes & (torch.arange(ws.shape[1], device=ws.device)[:, None] >= cutoff)
            ws = torch.where(mixed, others.unflatten(0, (-1, joined)), ws.unflatten(0, (-1, joined))).flatten(0, 1)
        return self.G.synthesis(ws, rng=rng, **options), ws

    def _map(self, z: Tensor, labels: Tensor, joined: int) -> Tensor:
        """Return ws. The mean w forgets as fast as it would over the separate passes."""
        mapping = self.G.mapping
        if joined == 1:
            return mapping(z, labels)
        ws = mapping(z, labels, skip_w_avg_update=True)
        mapping.w_avg.lerp_(ws[:, 0].detach().mean(0), 1 - mapping.w_avg_beta**joined)
        return ws

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.streams.latents, device=self.augment.p.device)


def _half_of(samples: int) -> int:
    """Path length takes half as many samples as the other phases."""
    return max(1, samples // 2)


def _by_pass(values: Tensor, joined: int) -> Sequence[Tensor]:
    """Return the values of each pass's samples."""
    return values.unflatten(0, (-1, joined)).unbind(1)


def _fake_labels(batch: Pass) -> Tensor:
    return batch.labels if batch.fake_labels is None else batch.fake_labels


def _generator_terms(controller: Controller, fake: Tensor, first: int, repeats: int) -> Terms:
    """Return the controller's terms. It may pair G's samples with D's, so it sees as many at a time as D's pass has."""
    if repeats == 1:
        return controller.generator_terms(fake, first)
    groups = [controller.generator_terms(part, first) for part in fake.chunk(repeats)]
    return {name: torch.stack([group[name] for group in groups]).mean() for name in groups[0]}


def _scores(kind: str, logits: Tensor) -> dict[str, Tensor]:
    return {f"Loss/scores/{kind}": logits, f"Loss/signs/{kind}": logits.detach().sign()}


def _controlled(total: Tensor, terms: list[Terms], logged: dict[str, Tensor]) -> Outcome:
    merged = {name: term for group in terms for name, term in group.items()}
    return sum(merged.values(), total), logged | merged
