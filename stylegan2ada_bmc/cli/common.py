"""What the commands share: one-sentence errors, and the kinds of value that flags take."""

import logging
import math
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from ..console import Console
from ..errors import InputError
from ..metrics.catalogue import METRICS, WEIGHT_NAMES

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
    """Reports what the user can mend in one line."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "context_settings": CONTEXT})

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _without_usage():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        # Ending by an exception lets half-written files be cleared away.
        previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, previous))
        with Console():
            try:
                return super().invoke(ctx)
            except InputError as error:
                log.error(f"Error: {error}")
            except BrokenPipeError:
                raise
            except OSError as error:
                log.error(f"Error: {error.strerror or error}" + (f": {error.filename}" if error.filename else "."))
        ctx.exit(1)


class Real(click.FloatRange):
    """click's range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = click.FLOAT.convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return super().convert(number, param, ctx)


class Side(click.ParamType):
    name = "int"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        side = click.IntRange(4, 2**14).convert(value, param, ctx)
        if side & (side - 1):
            self.fail(f"{side} is not a power of two.", param, ctx)
        return side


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


def switch(name: str, text: str) -> Decorator:
    """A boolean that may also stand without a value."""
    return flag(name, bool, text, default=False, is_flag=False, flag_value=True)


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
network_flag = flag(
    "--network",
    str,
    "A snapshot or NVIDIA pickle: a file, a URL, or a name such as ffhq256.",
    metavar="PATH",
    required=True,
)


def _metric_names(context: click.Context, parameter: click.Parameter, value: str | None) -> tuple[str, ...] | None:
    if value is None:
        return None
    names = [] if value.strip().lower() in ("", "none") else value.split(",")
    return tuple(dict.fromkeys(click.Choice(list(METRICS)).convert(name.strip(), parameter, context) for name in names))


def _weight_files(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> Any:
    pairs = [value.partition("=")[::2] for value in values]
    if any(name not in WEIGHT_NAMES or not path for name, path in pairs):
        raise click.BadParameter(f"write NAME=FILE, where NAME is one of {', '.join(WEIGHT_NAMES)}.")
    return tuple((name, str(Path(path).expanduser().absolute())) for name, path in pairs) or None


weights_flag = flag(
    "--metric-weights",
    str,
    f"A local file for {', '.join(WEIGHT_NAMES)}, instead of a download. May be repeated.",
    metavar="NAME=FILE",
    multiple=True,
    callback=_weight_files,
)


def metric_flags(default: str) -> Decorator:
    return options(
        flag("--metrics", str, f"Names, or none.  [default: {default}]", metavar="LIST", callback=_metric_names),
        flag(
            "--metric-samples",
            click.IntRange(10, 10_000_000),
            "Samples per metric.  [default: 50000; fd_ on a CPU: 1024]",
        ),
        weights_flag,
    )
