"""The augmentations that move nothing: colour, frequency bands, noise and cutout."""

import functools
import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from .draws import with_neutral

COLOUR_PARAMETERS = frozenset({"brightness", "contrast", "lumaflip", "hue", "saturation"})

_HALF_BAND = np.array([-1, 0, 9, 16, 9, 0, -1]) / 32
_NATURAL_POWER = (10 / 13, 1 / 13, 1 / 13, 1 / 13)  # per octave band, lowest first


@functools.cache
def _colour_parts(device: torch.device) -> Tensor:
    """Return three matrices: a colour's grey, the rest of it, and that rest a quarter turn around the grey axis."""
    same, grey = np.eye(3), np.full((3, 3), 1 / 3)
    turned = (np.roll(same, 1, 0) - np.roll(same, -1, 0)) / math.sqrt(3)
    return torch.tensor(np.stack([grey, same - grey, turned]), dtype=torch.float32, device=device)


def recolour(images: Tensor, drawn: Mapping[str, Tensor]) -> Tensor:
    """Change the colours. Each step scales the grey axis or acts on the plane across it, so all make one matrix."""
    steps = with_neutral(drawn, COLOUR_PARAMETERS)
    grey_gain = steps["contrast"] * torch.rsub(steps["lumaflip"], 1, alpha=2)
    offsets = (steps["brightness"] * grey_gain).to(images.dtype)[:, None, None]
    if images.shape[1] == 1:
        return torch.addcmul(offsets[..., None], images, grey_gain.to(images.dtype).view(-1, 1, 1, 1))
    strength, hue = steps["contrast"] * steps["saturation"], steps["hue"]
    shares = torch.stack([grey_gain, strength * hue.cos(), strength * hue.sin()], 1)
    matrices = (shares[:, :, None, None] * _colour_parts(images.device)).sum(1).to(images.dtype)
    return torch.baddbmm(offsets, matrices, images.flatten(2)).view(images.shape)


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
