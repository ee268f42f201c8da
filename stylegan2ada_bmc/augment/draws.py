"""The random parameters of each augmentation: one row per image, neutral where it does not fire."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import torch
from torch import Tensor

_GROUPS = {
    "blit": ("xflip", "rotate90", "xint"),
    "geom": ("scale", "rotate", "aniso", "xfrac"),
    "color": ("brightness", "contrast", "lumaflip", "hue", "saturation"),
    "filter": ("imgfilter",),
    "noise": ("noise",),
    "cutout": ("cutout",),
}
# The steps behind each --augpipe: a group alone, or the first few groups by their initials.
PIPELINES = _GROUPS | {
    "bgcfnc"[:count]: tuple(step for group in list(_GROUPS.values())[:count] for step in group) for count in range(2, 7)
}


class _Parameter(NamedTuple):
    step: str
    source: Callable[..., Tensor]
    shape: Callable[[Tensor], Tensor]
    neutral: float = 0.0
    size: tuple[int, ...] = ()
    fires_per_entry: bool = False


def _angle(uniform: Tensor) -> Tensor:
    return (2 * uniform - 1) * math.pi


_PARAMETERS = {
    "xflip": _Parameter("xflip", torch.rand, lambda u: (2 * u).floor()),
    "rotate90": _Parameter("rotate90", torch.rand, lambda u: (4 * u).floor()),
    "xint": _Parameter("xint", torch.rand, lambda u: (2 * u - 1) / 8, size=(2,)),
    "scale": _Parameter("scale", torch.randn, lambda n: (0.2 * n).exp2(), 1.0),
    "rotate_pre": _Parameter("rotate", torch.rand, _angle),
    "aniso": _Parameter("aniso", torch.randn, lambda n: (0.2 * n).exp2(), 1.0),
    "rotate_post": _Parameter("rotate", torch.rand, _angle),
    "xfrac": _Parameter("xfrac", torch.randn, lambda n: n / 8, size=(2,)),
    "brightness": _Parameter("brightness", torch.randn, lambda n: 0.2 * n),
    "contrast": _Parameter("contrast", torch.randn, lambda n: (0.5 * n).exp2(), 1.0),
    "lumaflip": _Parameter("lumaflip", torch.rand, lambda u: (2 * u).floor()),
    "hue": _Parameter("hue", torch.rand, _angle),
    "saturation": _Parameter("saturation", torch.randn, torch.exp2, 1.0),
    "band_gains": _Parameter("imgfilter", torch.randn, torch.exp2, 1.0, size=(4,), fires_per_entry=True),
    "noise_sigma": _Parameter("noise", torch.randn, lambda n: 0.1 * n.abs()),
    "cutout_size": _Parameter("cutout", torch.rand, lambda u: torch.full_like(u, 0.5), size=(2,)),
}


def draw(steps: Collection[str], p: Tensor, shape: torch.Size, rng: torch.Generator | None) -> dict[str, Tensor]:
    """Return parameters for a batch of this shape. How much of the stream is used does not depend on p."""
    count, stream = shape[0], {"generator": rng, "device": p.device}

    def sample(source: Callable[..., Tensor], *size: int) -> Tensor:
        return source((count, *size), **stream)

    drawn = {}
    for name, parameter in _PARAMETERS.items():
        if parameter.step in steps:
            # At least one of the two rotations fires with probability p.
            chance = 1 - (1 - p).sqrt() if parameter.step == "rotate" else p
            coins = parameter.size if parameter.fires_per_entry else (1,) * len(parameter.size)
            value = parameter.shape(sample(parameter.source, *parameter.size))
            drawn[name] = torch.where(sample(torch.rand, *coins) < chance, value, parameter.neutral)
    if "rotate90" in steps and shape[2] != shape[3]:  # a quarter turn would change the shape
        drawn["rotate90"] = drawn["rotate90"] // 2 * 2
    if "noise" in steps:
        drawn["noise_field"] = sample(torch.randn, *shape[1:])
    if "cutout" in steps:
        drawn["cutout_centre"] = sample(torch.rand, 2)
    return drawn
