"""Negative feedback (Xu et al., Algorithm 1): D's output on past samples is pulled towards zero."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .base import Controller, DiscriminatorPass, Terms
from .kept import keep_in_place

# Real images are 8-bit to begin with; generated ones are not bounded, so they need a float.
_COMPACT_REAL, _COMPACT_FAKE = torch.uint8, torch.float16
_RANKS = 2**48  # so many that two slots do not draw the same


class ReplayBuffer(nn.Module):
    """Past samples with their labels. uint8 stands for the 256 levels from −1 to 1.

    On a GPU nothing here is read on the host, and every tensor stays in its place.
    """

    samples: Tensor
    labels: Tensor

    def __init__(self, capacity: int, shape: Sequence[int], label_dim: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.register_buffer("samples", torch.zeros(capacity, *shape, dtype=dtype))
        self.register_buffer("labels", torch.zeros(capacity, label_dim))
        self.filled: Tensor
        self.register_buffer("filled", torch.zeros((), dtype=torch.int64), persistent=False)  # saved as a number
        # By where a pass starts in the batch: the slots of its last push, and the samples and labels that were there.
        self._overwritten: dict[int, list[Tensor]] = {}

    def push(self, samples: Tensor, labels: Tensor, rng: torch.Generator, first: int = 0) -> None:
        """Append while there is room, and after that overwrite slots at random."""
        if len(samples) > len(self.samples):
            raise ValueError(f"a buffer of {len(self.samples)} samples cannot take {len(samples)} at once")
        slots = self._slots_to_write(len(samples), rng)
        self._note_contents(first, slots)
        self.filled.add_(len(samples)).clamp_(max=len(self.samples))
        if self.samples.dtype == torch.uint8:
            samples = (127.5 * (samples + 1)).round().clamp(0, 255)
        self.samples[slots] = samples.detach().to(self.samples.dtype)
        self.labels[slots] = labels.to(self.labels.dtype)

    def append(self, stored: Tensor, labels: Tensor) -> None:
        """Add samples that are already in the stored form."""
        room = slice(int(self.filled), int(self.filled) + len(stored))
        self.samples[room], self.labels[room] = stored, labels
        self.filled.fill_(room.stop)

    def draw(self, count: int, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        slots = self._pick(count, rng)
        samples = self.samples[slots].float()
        return samples / 127.5 - 1 if self.samples.dtype == torch.uint8 else samples, self.labels[slots]

    def checkpoint(self) -> Callable[[], None]:
        """Return a function that undoes the coming pushes of one batch, from the few rows that they overwrite."""
        filled = self.filled.clone()
        for first, (slots, _, _) in self._overwritten.items():  # so a push that does not come has nothing to undo
            self._note_contents(first, slots)

        def undo() -> None:
            for first in sorted(self._overwritten, reverse=True):
                slots, samples, labels = self._overwritten[first]
                self.samples[slots], self.labels[slots] = samples, labels
            self.filled.copy_(filled)

        return undo

    def _note_contents(self, first: int, slots: Tensor) -> None:
        contents = slots, self.samples[slots], self.labels[slots]
        self._overwritten[first] = keep_in_place(self._overwritten.get(first), contents)

    def _slots_to_write(self, count: int, rng: torch.Generator) -> Tensor:
        if not self.samples.is_cpu:
            return self._first_in_random_order(count, rng, empty_slots_first=True)
        fresh = torch.arange(int(self.filled), min(int(self.filled) + count, len(self.samples)))
        return torch.cat([fresh, self._pick(count - len(fresh), rng)])

    def _pick(self, count: int, rng: torch.Generator) -> Tensor:
        if not self.samples.is_cpu:
            return self._first_in_random_order(count, rng, empty_slots_first=False)
        return torch.randperm(int(self.filled), generator=rng)[:count]

    def _first_in_random_order(self, count: int, rng: torch.Generator, empty_slots_first: bool) -> Tensor:
        """Return slots without knowing on the host how many are filled. The empty ones keep their order."""
        capacity, device = len(self.samples), self.samples.device
        slots = torch.arange(capacity, device=device)
        ranks = torch.randint(_RANKS, (capacity,), generator=rng, device=rng.device)
        ranks = ranks.to(device, non_blocking=self.samples.is_cuda)
        of_empty = slots - capacity if empty_slots_first else slots + _RANKS
        return ranks.where(slots < self.filled, of_empty).topk(count, largest=False).indices

    def get_extra_state(self) -> int:
        return int(self.filled)

    def set_extra_state(self, state: int) -> None:
        self.filled.fill_(state)


class NegativeFeedback(Controller):
    """D's loss += (λ/2)·(mean D(x′)² + mean D(x̃′)²), on past real samples x′ and past fakes x̃′.

    `capacity` counts samples. `compact` is for 8-bit images: it stores them in 3/8 of the memory.
    """

    replayable_in = ("Gmain", "Dmain")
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

    def checkpoint(self) -> Callable[[], None]:
        undoings = self.reals.checkpoint(), self.fakes.checkpoint()

        def undo() -> None:
            for undo_pushes in undoings:
                undo_pushes()

        return undo

    def discriminator_terms(self, seen: DiscriminatorPass) -> Terms:
        rng = self.rng if seen.rng is None or seen.reals.is_cpu else seen.rng
        self.reals.push(seen.reals, seen.real_labels, rng, seen.first)
        self.fakes.push(seen.fakes, seen.fake_labels, rng, seen.first)
        past_real = seen.score(*self.reals.draw(len(seen.reals), rng))
        past_fake = seen.score(*self.fakes.draw(len(seen.fakes), rng))
        return {"Loss/D/nf": self.weight / 2 * (past_real.square().mean() + past_fake.square().mean())}
