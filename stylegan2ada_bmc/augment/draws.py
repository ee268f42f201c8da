"""The random parameters of each augmentation: one row per image, neutral where it does not fire."""

import functools
import math
from collections.abc import Collection, Mapping
from enum import IntEnum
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


class _Law(IntEnum):
    """How a value comes from offset + spread · x, where x is uniform on [0, 1) for the first two, and else normal."""

    FLOOR_OF_UNIFORM = 0
    UNIFORM = 1
    NORMAL = 2
    EXP2_OF_NORMAL = 3


class _Parameter(NamedTuple):
    step: str
    law: _Law
    spread: float
    offset: float = 0.0
    entries: int = 1
    fires_per_entry: bool = False

    @property
    def neutral(self) -> float:
        return 1.0 if self.law == _Law.EXP2_OF_NORMAL else 0.0


_ANY_ANGLE = (_Law.UNIFORM, 2 * math.pi, -math.pi)
_PARAMETERS = {
    "xflip": _Parameter("xflip", _Law.FLOOR_OF_UNIFORM, 2),
    "rotate90": _Parameter("rotate90", _Law.FLOOR_OF_UNIFORM, 4),
    "xint": _Parameter("xint", _Law.UNIFORM, 1 / 4, -1 / 8, entries=2),
    "scale": _Parameter("scale", _Law.EXP2_OF_NORMAL, 0.2),
    "rotate_pre": _Parameter("rotate", *_ANY_ANGLE),
    "aniso": _Parameter("aniso", _Law.EXP2_OF_NORMAL, 0.2),
    "rotate_post": _Parameter("rotate", *_ANY_ANGLE),
    "xfrac": _Parameter("xfrac", _Law.NORMAL, 1 / 8, entries=2),
    "brightness": _Parameter("brightness", _Law.NORMAL, 0.2),
    "contrast": _Parameter("contrast", _Law.EXP2_OF_NORMAL, 0.5),
    "lumaflip": _Parameter("lumaflip", _Law.FLOOR_OF_UNIFORM, 2),
    "hue": _Parameter("hue", *_ANY_ANGLE),
    "saturation": _Parameter("saturation", _Law.EXP2_OF_NORMAL, 1),
    "band_gains": _Parameter("imgfilter", _Law.EXP2_OF_NORMAL, 1, entries=4, fires_per_entry=True),
    "noise_sigma": _Parameter("noise", _Law.NORMAL, 0.1),  # of which the magnitude is taken
    "cutout_size": _Parameter("cutout", _Law.UNIFORM, 0, 0.5, entries=2),
}


class _Table:
    """A row for each entry of each parameter, sorted by law, so that a GPU draws them all in a few launches."""

    def __init__(self, steps: frozenset[str], device: torch.device) -> None:
        self.places: dict[str, int | slice] = {}
        rows: list[_Parameter] = []
        coins: list[int] = []
        for name, parameter in sorted(_PARAMETERS.items(), key=lambda item: item[1].law):
            if parameter.step in steps:
                first = len(rows)
                self.places[name] = first if parameter.entries == 1 else slice(first, first + parameter.entries)
                rows += [parameter] * parameter.entries
                coins += range(first, len(rows)) if parameter.fires_per_entry else [first] * parameter.entries

        def column(values: list[float]) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)[:, None]

        self.starts = {law: sum(row.law < law for row in rows) for law in _Law}
        self.coins = torch.tensor(coins, dtype=torch.int64, device=device)
        self.spread = column([row.spread for row in rows])
        self.offset = column([row.offset for row in rows])
        self.neutral = column([row.neutral for row in rows])
        # Each of the two rotations stays out with probability √(1 − p), so at least one fires with probability p.
        self.exponent = column([0.5 if row.step == "rotate" else 1.0 for row in rows])

    def draw(self, p: Tensor, count: int, rng: torch.Generator | None) -> dict[str, Tensor]:
        rows = len(self.coins)
        numbers = torch.empty(2 * rows, count, dtype=torch.float32, device=p.device)  # the coins, then the values
        first_normal = rows + self.starts[_Law.NORMAL]
        numbers[:first_normal].uniform_(generator=rng)
        numbers[first_normal:].normal_(generator=rng)
        values = torch.addcmul(self.offset, self.spread, numbers[rows:])
        values[: self.starts[_Law.UNIFORM]].floor_()
        values[self.starts[_Law.EXP2_OF_NORMAL] :].exp2_()
        fires = numbers.index_select(0, self.coins) >= (1 - p).pow(self.exponent)
        by_image = torch.where(fires, values, self.neutral).T
        return {name: by_image[:, place] for name, place in self.places.items()}


_table_for = functools.cache(_Table)


def draw(steps: Collection[str], p: Tensor, shape: torch.Size, rng: torch.Generator | None) -> dict[str, Tensor]:
    """Return parameters for a batch of this shape. How much of the stream is used does not depend on p."""
    if not steps:
        return {}
    drawn = _table_for(frozenset(steps), p.device).draw(p, shape[0], rng)
    if "rotate90" in steps and shape[2] != shape[3]:  # a quarter turn would change the shape
        drawn["rotate90"] = drawn["rotate90"] // 2 * 2
    if "noise" in steps:
        drawn["noise_sigma"] = drawn["noise_sigma"].abs()
        drawn["noise_field"] = torch.randn(shape, generator=rng, device=p.device)
    if "cutout" in steps:
        drawn["cutout_centre"] = torch.rand(shape[0], 2, generator=rng, device=p.device)
    return drawn


def with_neutral(drawn: Mapping[str, Tensor], names: Collection[str]) -> dict[str, Tensor]:
    """Return the named parameters. Those that were not drawn are neutral."""
    some, found = next(iter(drawn.values())), {}
    for name in names:
        parameter = _PARAMETERS[name]
        shape = (len(some),) if parameter.entries == 1 else (len(some), parameter.entries)
        found[name] = drawn[name] if name in drawn else some.new_full(shape, parameter.neutral)
    return found
