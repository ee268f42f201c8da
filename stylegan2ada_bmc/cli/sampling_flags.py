"""The flags that the commands which use a network share, and the sampler that they describe."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import IntRange

from .flags import flag, given, network_flag, options, outdir_overwrite_flag
from .setting_flags import machine_flags
from .values import Numbers, Real, UserPath

if TYPE_CHECKING:
    from ..sampling import Sampler

_W_SUFFIXES = (".npz", ".npy")


class Seeds(click.ParamType):
    """Seeds, ranges of them and W files: `0,2-4,me.npz`."""

    name = "list"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[int | Path]:
        if value.lower().endswith(_W_SUFFIXES) and os.path.isfile(os.path.expanduser(value)):  # noqa: PTH111, PTH113
            return [self._file(value, param, ctx)]  # whose name may have a comma
        parts = value.split(",")
        if numbers := [part for part in parts if not part.lower().endswith(_W_SUFFIXES)]:
            Numbers().convert(",".join(numbers), param, ctx)  # the limit on a list's length is for all of them
        seeds: list[int | Path] = []
        for part in parts:
            if part.lower().endswith(_W_SUFFIXES):
                seeds.append(self._file(part.strip(), param, ctx))
            else:
                seeds += Numbers().convert(part, param, ctx)
        return seeds

    def _file(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return Path(UserPath(dir_okay=False).convert(value, param, ctx))


class Moves(click.ParamType):
    """Directions, each with a distance: `0:2,3:-1.5`."""

    name = "list"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dict[int, float]:
        moves: dict[int, float] = {}
        for part in value.split(","):
            direction, _, distance = part.partition(":")
            try:
                moves[int(direction)] = moves.get(int(direction), 0) + float(distance)
            except ValueError:
                self.fail(f"{part!r} is not a direction and a distance, such as 0:1.5.", param, ctx)
        if not all(map(math.isfinite, moves.values())):
            self.fail(f"{value} has a distance that is not finite.", param, ctx)
        return moves


network_flags = options(
    network_flag,
    flag("--outdir", UserPath(file_okay=False, path_type=Path), "Where to write the images.", required=True),
    outdir_overwrite_flag,
    flag(
        "--class classes",
        str,
        "For a conditional network: numbers or names, such as cat or 0-2, or all, or a vector. May be repeated.",
        metavar="CLASS",
        multiple=True,
    ),
)
style_flags = options(
    flag("--trunc", Real(-100, 100), "Truncation psi: lower is more typical and less varied.", default=1.0),
    flag("--noise-mode", click.Choice(["const", "random", "none"]), "The layers' noise.", default="const"),
)
zoom_flag = flag("--zoom", IntRange(1, 64), "Enlarge the video so many times.", default=1)
work_flags = options(
    flag("--batch", IntRange(1, 4096), "The most pictures at once.  [default: by their size and the device]"),
    machine_flags,
)


def prepare_ops(backend: str | None, device: str | None) -> None:
    """So that --ops=native fails before any work."""
    from .. import ops
    from ..runtime.devices import choose_device

    ops.set_backend(backend or "auto")
    ops.describe_backend(choose_device(device or "auto"))


def take_sampler(values: dict[str, Any]) -> "Sampler":
    """Return the sampler that a command's values describe, and leave only the other values."""
    from ..sampling import Sampler

    prepare_ops(values.pop("ops"), values["device"])
    names = [name for name in ("network", "trunc", "noise_mode", "device", "fp32", "batch") if name in values]
    return Sampler(classes=values.pop("classes") or None, **given({name: values.pop(name) for name in names}))
