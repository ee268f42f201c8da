"""The kinds of value that flags take."""

import math
import os
import re
from typing import Any

import click

from ..config.fields import MAX_SEED
from ..errors import InputError
from ..storage.downloads import admit

MAX_LIST = 1_000_000


class UserPath(click.Path):
    """A path in which `~` is the home folder. Shells leave the one in `--outdir=~/out` alone.

    A URL loses its secrets here, even where it is a mistake, and only an error will show it.
    """

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # Path.expanduser would mangle a URL, and raise at a name such as ~draft.png.
        try:
            location = admit(os.path.expanduser(value))  # noqa: PTH111
        except InputError as error:
            self.fail(str(error), param, ctx)
        return super().convert(location, param, ctx)


class Real(click.FloatRange):
    """click's range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = click.FLOAT.convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return super().convert(number, param, ctx)


class Numbers(click.ParamType):
    """Whole numbers and inclusive ranges: `0,2-4`."""

    name = "list"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[int]:
        numbers: list[int] = []
        for part in value.split(","):
            match = re.fullmatch(r"\s*(\d{1,10})\s*(?:-\s*(\d{1,10})\s*)?", part)
            if not match:
                self.fail(f"{part!r} is neither a number nor a range such as 2-4.", param, ctx)
            first, last = int(match[1]), int(match[2] or match[1])
            if not first <= last <= MAX_SEED:
                self.fail(f"{part!r} must run upwards, and end at {MAX_SEED} or below.", param, ctx)
            if len(numbers) + last - first >= MAX_LIST:
                self.fail(f"a list has at most {MAX_LIST:,} numbers.", param, ctx)
            numbers += range(first, last + 1)
        return numbers
