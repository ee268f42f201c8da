"""How flags are declared, and those that several commands share."""

from collections.abc import Callable
from typing import Any

import click

from .values import Real, UserPath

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


outdir_overwrite_flag = switch("--overwrite", "Also replace files in --outdir that this command did not make.")
NETWORK_HELP = "A network's file, a run directory, a URL, hf://owner/repo/file, or a name such as ffhq256."
network_flag = flag("--network", UserPath(), NETWORK_HELP, metavar="PATH", required=True)
