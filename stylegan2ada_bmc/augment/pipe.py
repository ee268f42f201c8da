"""The augmentation pipeline: draw the parameters, then apply them in order."""

from collections.abc import Callable, Collection, Mapping

import torch
from torch import Tensor, nn

from . import appearance, geometry
from .draws import draw


def on_colours(change: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """Apply the change to all but an alpha channel."""
    if images.shape[1] != 4:
        return change(images)
    return torch.cat([change(images[:, :3]), images[:, 3:]], 1)


def apply(images: Tensor, drawn: Mapping[str, Tensor]) -> Tensor:
    """Augment grey, RGB or RGBA images with the given parameters."""
    # A batch is resampled even if no move fired, as upstream's is: D sees the same slight blur at every p.
    if geometry.PARAMETERS & drawn.keys():
        images = geometry.warp(images, drawn)
    if appearance.COLOUR_PARAMETERS & drawn.keys():
        images = on_colours(lambda colours: appearance.recolour(colours, drawn), images)
    if "band_gains" in drawn:
        images = appearance.reweight_bands(images, drawn["band_gains"])
    if "noise_sigma" in drawn:
        images = images + drawn["noise_sigma"].view(-1, 1, 1, 1) * drawn["noise_field"]
    if "cutout_size" in drawn:
        images = appearance.cut_out(images, drawn["cutout_size"], drawn["cutout_centre"])
    return images


class AugmentPipe(nn.Module):
    """Fires each of `steps` on each image with probability p. With no steps it is the identity."""

    p: Tensor

    def __init__(self, steps: Collection[str], p: float = 0.0) -> None:
        super().__init__()
        self.steps = frozenset(steps)
        self.register_buffer("p", torch.tensor(float(p)))

    def forward(self, images: Tensor, rng: torch.Generator | None = None) -> Tensor:
        return apply(images, draw(self.steps, self.p, images.shape, rng))
