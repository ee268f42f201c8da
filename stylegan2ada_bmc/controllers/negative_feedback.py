"""Negative feedback (Xu et al., Algorithm 1): D's output on past samples is pulled towards zero."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .base import Controller, DiscriminatorPass, Terms

# Real images are 8-bit to begin with; generated ones are not bounded, so they need a float.
_COMPACT_REAL, _COMPACT_FAKE = torch.uint8, torch.float16


class ReplayBuffer(nn.Module):
    """Past samples with their labels. uint8 stands for the 256 levels from −1 to 1."""

    samples: Tensor
    labels: Tensor

    def __init__(self, capacity: int, shape: Sequence[int], label_dim: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.register_buffer("samples", torch.zeros(capacity, *shape, dtype=dtype))
        self.register_buffer("labels", torch.zeros(capacity, label_dim))
        self.filled = 0

    def push(self, samples: Tensor, labels: Tensor, rng: torch.Generator) -> None:
        """Append while there is room, and after that overwrite slots at random."""
        if len(samples) > len(self.samples):
            raise ValueError(f"a buffer of {len(self.samples)} samples cannot take {len(samples)} at once")
        fresh = torch.arange(self.filled, min(self.filled + len(samples), len(self.samples)))
        slots = torch.cat([fresh, self._pick(len(samples) - len(fresh), rng)])
        self.filled += len(fresh)
        if self.samples.dtype == torch.uint8:
            samples = (127.5 * (samples + 1)).round().clamp(0, 255)
        slots = self._on_device(slots)
        self.samples[slots] = samples.detach().to(self.samples.dtype)
        self.labels[slots] = labels.to(self.labels.dtype)

    def append(self, stored: Tensor, labels: Tensor) -> None:
        """Samples that are already in the stored form."""
        room = slice(self.filled, self.filled + len(stored))
        self.samples[room], self.labels[room], self.filled = stored, labels, room.stop

    def draw(self, count: int, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        slots = self._on_device(self._pick(count, rng))
        samples = self.samples[slots].float()
        return samples / 127.5 - 1 if self.samples.dtype == torch.uint8 else samples, self.labels[slots]

    def _pick(self, count: int, rng: torch.Generator) -> Tensor:
        return torch.randperm(self.filled, generator=rng)[:count]

    def _on_device(self, slots: Tensor) -> Tensor:
        return slots.to(self.samples.device, non_blocking=self.samples.is_cuda)

    def get_extra_state(self) -> int:
        return self.filled

    def set_extra_state(self, state: int) -> None:
        self.filled = state


class NegativeFeedback(Controller):
    """D's loss += (λ/2)·(mean D(x′)² + mean D(x̃′)²), on past real samples x′ and past fakes x̃′.

    `capacity` counts samples. `compact` is for 8-bit images: it stores them in 3/8 of the memory.
    """

    replayable_in = ("Gmain",)
    draws_alike = False

    def __init__(
        self,
        weight: float,
        capacity: int,
        shape: Sequence[int],
        label_dim: int = 0,
        compact: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(seed)
        self.weight = weight
        self.reals = ReplayBuffer(capacity, shape, label_dim, _COMPACT_REAL if compact else torch.float32)
        self.fakes = ReplayBuffer(capacity, shape, label_dim, _COMPACT_FAKE if compact else torch.float32)

    @staticmethod
    def compact_bytes(capacity: int, shape: Sequence[int], label_dim: int) -> int:
        """Return the memory that both compact buffers take together."""
        per_value = _COMPACT_REAL.itemsize + _COMPACT_FAKE.itemsize
        return capacity * (math.prod(shape) * per_value + 2 * label_dim * torch.float32.itemsize)

    def load_shares(self, states: Sequence[dict[str, Any]], rank: int, count: int) -> None:
        """Deal the stored samples out afresh, losing none."""
        for name, buffer in (("reals", self.reals), ("fakes", self.fakes)):
            dealt = 0
            for state in states:
                mine = slice((rank - dealt) % count, state[f"{name}._extra_state"], count)
                buffer.append(state[f"{name}.samples"][mine], state[f"{name}.labels"][mine])
                dealt += state[f"{name}._extra_state"]

    def discriminator_terms(self, seen: DiscriminatorPass) -> Terms:
        self.reals.push(seen.reals, seen.real_labels, self.rng)
        self.fakes.push(seen.fakes, seen.fake_labels, self.rng)
        past_real = seen.score(*self.reals.draw(len(seen.reals), self.rng))
        past_fake = seen.score(*self.fakes.draw(len(seen.fakes), self.rng))
        return {"Loss/D/nf": self.weight / 2 * (past_real.square().mean() + past_fake.square().mean())}
