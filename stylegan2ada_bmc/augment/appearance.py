"""The augmentations that move nothing: colour, frequency bands, noise and cutout."""

import functools
import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

COLOUR_PARAMETERS = frozenset({"brightness", "contrast", "lumaflip", "hue", "saturation"})

_HALF_BAND = np.array([-1, 0, 9, 16, 9, 0, -1]) / 32
_NATURAL_POWER = (10 / 13, 1 / 13, 1 / 13, 1 / 13)  # per octave band, lowest first


def recolour(images: Tensor, drawn: Mapping[str, Tensor]) -> Tensor:
    """Change the colours. Each step acts on the grey axis and the plane across it separately, as a scalar."""

    def value(name: str, neutral: float) -> Tensor:
        return drawn[name].view(-1, 1, 1, 1) if name in drawn else images.new_full((1, 1, 1, 1), neutral)

    mean, contrast = images.mean(1, keepdim=True), value("contrast", 1)
    grey = (mean + value("brightness", 0)) * (contrast * (1 - 2 * value("lumaflip", 0)))
    if images.shape[1] == 1:
        return grey
    strength, hue = contrast * value("saturation", 1), value("hue", 0)
    quarter_turn = images.roll(1, 1) - images.roll(-1, 1)  # (1, 1, 1) × colour
    return grey + (images - mean) * (strength * hue.cos()) + quarter_turn * (strength * hue.sin() / math.sqrt(3))


def band_filters() -> np.ndarray:
    """Return the four octave bands' filters, [4, 43], lowest first. They sum to the identity."""

    def low_pass(spacing: int) -> np.ndarray:
        taps = np.zeros(6 * spacing + 1)
        taps[::spacing] = _HALF_BAND
        return taps

    cascade = [np.ones(1)]
    for spacing in (1, 2, 4):
        cascade.append(np.convolve(cascade[-1], low_pass(spacing)))
    below = np.stack([np.pad(taps, (len(cascade[-1]) - len(taps)) // 2) for taps in reversed(cascade)])
    return np.diff(below, axis=0, prepend=0)


@functools.cache
def _band_matrices(size: int, device: torch.device) -> Tensor:
    """Return each band's filter as a [size, size] matrix, with the border reflected as often as it takes."""
    filters = band_filters()
    sources = np.pad(np.arange(size), filters.shape[1] // 2, mode="reflect")
    matrices = np.zeros((len(filters), size, size), np.float32)
    for tap, weights in enumerate(filters.T):
        matrices[:, np.arange(size), sources[tap : tap + size]] += weights[:, None]
    return torch.from_numpy(matrices).to(device)


def reweight_bands(images: Tensor, gains: Tensor) -> Tensor:
    powers = [1 + share * (gain.square() - 1) for share, gain in zip(_NATURAL_POWER, gains.T, strict=True)]
    weights = gains * torch.stack(powers).prod(0).rsqrt()[:, None]
    vertical, horizontal = (
        torch.tensordot(weights, _band_matrices(size, images.device), 1)[:, None] for size in images.shape[2:]
    )
    return vertical @ images @ horizontal.mT


def cut_out(images: Tensor, size: Tensor, centre: Tensor) -> Tensor:
    def covered(axis: int, length: int) -> Tensor:
        places = (torch.arange(length, device=images.device) + 0.5) / length
        return (places - centre[:, axis, None]).abs() < size[:, axis, None] / 2

    hole = covered(1, images.shape[2])[:, None, :, None] & covered(0, images.shape[3])[:, None, None, :]
    return images * ~hole
