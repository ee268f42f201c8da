"""DiffAugment (Zhao et al., 2020) with ProjectedGAN's settings. Every step is applied to every image."""

from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from .pipe import AugmentPipe, on_colours


def draw(count: int, height: int, width: int, rng: torch.Generator | None, device: torch.device) -> dict[str, Tensor]:
    def per_axis(limits: Callable[[int], tuple[int, int]]) -> Tensor:
        if height == width:  # in one draw, on which the bits of square runs depend
            return torch.randint(*limits(height), (count, 2, 1), generator=rng, device=device)
        axes = [torch.randint(*limits(size), (count, 1), generator=rng, device=device) for size in (height, width)]
        return torch.stack(axes, 1)

    brightness, saturation, contrast = torch.rand(3, count, 1, 1, 1, generator=rng, device=device)
    return {
        "brightness": brightness - 0.5,
        "saturation": 2 * saturation,
        "contrast": contrast + 0.5,
        "shift": per_axis(lambda size: (-round(size / 8), round(size / 8) + 1)),
        "centre": per_axis(lambda size: (0, size + 1 - round(0.2 * size) % 2)),
    }


def apply(images: Tensor, drawn: Mapping[str, Tensor]) -> Tensor:
    """`shift` and `centre` are in pixels, as (row, column)."""

    def recolour(colours: Tensor) -> Tensor:
        colours = colours + drawn["brightness"]
        colours = colours.mean(1, keepdim=True).lerp(colours, drawn["saturation"])
        return colours.mean((1, 2, 3), keepdim=True).lerp(colours, drawn["contrast"])

    def along(axis: int) -> tuple[Tensor, Tensor]:
        """Return where each place is read in the framed image, and whether it is cut out."""
        size = images.shape[2 + axis]
        places, side = torch.arange(size, device=images.device), round(0.2 * size)
        within = places - (drawn["centre"][:, axis] - side // 2)
        return (places - drawn["shift"][:, axis]).clamp(-1, size) + 1, (within >= 0) & (within < side)

    (rows, cut_rows), (columns, cut_columns) = along(0), along(1)
    framed = F.pad(on_colours(recolour, images), [1] * 4)
    moved = framed.take_along_dim(rows[:, None, :, None], 2).take_along_dim(columns[:, None, None, :], 3)
    return moved * ~(cut_rows[:, None, :, None] & cut_columns[:, None, None, :])


class DiffAugment(AugmentPipe):
    def __init__(self) -> None:
        super().__init__((), p=1.0)

    def forward(self, images: Tensor, rng: torch.Generator | None = None) -> Tensor:
        return apply(images, draw(len(images), images.shape[2], images.shape[3], rng, images.device))
