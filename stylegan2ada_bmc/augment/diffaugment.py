"""DiffAugment (Zhao et al., 2020) with ProjectedGAN's settings. Every step is applied to every image."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from .pipe import AugmentPipe


def draw(count: int, size: int, rng: torch.Generator | None, device: torch.device) -> dict[str, Tensor]:
    reach = round(size / 8)
    brightness, saturation, contrast = torch.rand(3, count, 1, 1, 1, generator=rng, device=device)
    return {
        "brightness": brightness - 0.5,
        "saturation": 2 * saturation,
        "contrast": contrast + 0.5,
        "shift": torch.randint(-reach, reach + 1, (count, 2, 1), generator=rng, device=device),
        "centre": torch.randint(size + 1 - round(0.2 * size) % 2, (count, 2, 1), generator=rng, device=device),
    }


def apply(images: Tensor, drawn: Mapping[str, Tensor]) -> Tensor:
    """`shift` and `centre` are in pixels, as (row, column)."""
    images = images + drawn["brightness"]
    images = images.mean(1, keepdim=True).lerp(images, drawn["saturation"])
    images = images.mean((1, 2, 3), keepdim=True).lerp(images, drawn["contrast"])
    size, side = images.shape[2], round(0.2 * images.shape[2])
    places = torch.arange(size, device=images.device)
    rows, columns = (places - drawn["shift"]).clamp(-1, size).add(1).unbind(1)
    framed = F.pad(images, [1] * 4)
    images = framed.take_along_dim(rows[:, None, :, None], 2).take_along_dim(columns[:, None, None, :], 3)
    within = places - (drawn["centre"] - side // 2)
    cut_rows, cut_columns = ((within >= 0) & (within < side)).unbind(1)
    return images * ~(cut_rows[:, None, :, None] & cut_columns[:, None, None, :])


class DiffAugment(AugmentPipe):
    def __init__(self) -> None:
        super().__init__((), p=1.0)

    def forward(self, images: Tensor, rng: torch.Generator | None = None) -> Tensor:
        return apply(images, draw(len(images), images.shape[2], rng, images.device))
