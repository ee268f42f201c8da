"""Separate random streams, so that switching one thing on leaves the others' draws as they were."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def stream_seed(seed: int, purpose: str, rank: int = 0) -> int:
    return int(np.random.SeedSequence([seed, zlib.crc32(purpose.encode()), rank]).generate_state(1)[0])


class Streams:
    """What one process draws from while it trains."""

    def __init__(self, seed: int, rank: int, device: torch.device) -> None:
        self._seed, self._rank, self._device = seed, rank, device
        self.latents = torch.Generator(device)  # z, style mixing, the layers' noise, path length's y
        self.labels = torch.Generator("cpu")
        self.augmentation = torch.Generator(device)
        self.replay = torch.Generator(device)  # chooses and augments what a controller shows to D
        self.restore(None, 0)

    def _all(self) -> dict[str, torch.Generator]:
        return {name: value for name, value in vars(self).items() if isinstance(value, torch.Generator)}

    def generators(self) -> list[torch.Generator]:
        return list(self._all().values())

    def state_dict(self) -> dict[str, Any]:
        return {"device": self._device.type} | {name: stream.get_state() for name, stream in self._all().items()}

    def restore(self, state: dict[str, Any] | None, images_seen: int) -> None:
        """Take up the saved streams. With none, or with another device's, start ones that nobody has used."""
        for name, stream in self._all().items():
            if state and state["device"] == self._device.type:
                stream.set_state(state[name].clone())
            else:
                purpose = f"{name}@{images_seen}" if images_seen else name
                stream.manual_seed(stream_seed(self._seed, purpose, self._rank))

    @contextmanager
    def seeding_torchs_own(self, images_seen: int) -> Iterator[None]:
        generators = [torch.default_generator]
        if self._device.type == "cuda":
            generators.append(torch.cuda.default_generators[self._device.index])
        states = [generator.get_state() for generator in generators]
        for generator in generators:
            generator.manual_seed(stream_seed(self._seed, f"torch@{images_seen}", self._rank))
        try:
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)
