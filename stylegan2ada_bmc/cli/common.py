"""What the commands share: one-sentence errors, and the kinds of value that flags take."""

import logging
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from ..console import Console
from ..errors import InputError

log = logging.getLogger(__name__)

MAX_SEED = 2**32 - 1
MAX_LIST = 1_000_000
CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


@contextmanager
def _without_usage() -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        raise click.UsageError(error.format_message()) from error


class Command(click.Command):
    """Reports what the user can mend in one line, and gives its function a Console as `context.obj`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "context_settings": CONTEXT})

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _without_usage():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with Console() as ctx.obj:
            try:
                return super().invoke(ctx)
            except InputError as error:
                log.error(f"Error: {error}")
            except BrokenPipeError:
                raise
            except OSError as error:
                log.error(f"Error: {error.strerror or error}" + (f": {error.filename}" if error.filename else "."))
            except Exception:
                log.exception("Unexpected error:")  # so that log.txt has it too
        ctx.exit(1)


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


Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def options(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def flag(names: str, kind: Any, text: str, **extra: Any) -> Decorator:
    """Booleans take a value, as upstream's do: `--cond=1`."""
    if not isinstance(kind, click.Choice):
        metavars = {bool: "BOOL", click.IntRange: "INT", Real: "FLOAT"}
        extra.setdefault("metavar", metavars.get(kind if kind is bool else type(kind)))
    return click.option(*names.split(), type=kind, help=text, show_default="default" in extra, **extra)


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


machine_flags = options(
    flag(
        "--device",
        str,
        "cuda, cuda:N, mps or cpu.  [default: the first of these that exists]",
        metavar="NAME",
    ),
    flag(
        "--ops",
        click.Choice(["auto", "native", "reference"]),
        "Compiled kernels or plain PyTorch.  [default: auto]",
    ),
    flag("--fp32", bool, "Use float32 everywhere."),
)
