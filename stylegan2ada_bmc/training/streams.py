"""Separate random streams, so that switching one thing on leaves the others' draws as they were."""

import zlib

import numpy as np
import torch


def stream_seed(seed: int, purpose: str, rank: int = 0) -> int:
    return int(np.random.SeedSequence([seed, zlib.crc32(purpose.encode()), rank]).generate_state(1)[0])


class Streams:
    """What one process draws from while it trains."""

    def __init__(self, seed: int, rank: int, device: torch.device) -> None:
        def stream(purpose: str, where: torch.device | str) -> torch.Generator:
            return torch.Generator(where).manual_seed(stream_seed(seed, purpose, rank))

        self.latents = stream("latents", device)  # z, style mixing, the layers' noise, path length's y
        self.labels = stream("labels", "cpu")
        self.augmentation = stream("augmentation", device)
        self.replay = stream("replay", device)  # augments what a controller shows to D
