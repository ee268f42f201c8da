"""The command class, which reports what the user can mend in one line."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from ..errors import InputError
from ..runtime.console import Console

log = logging.getLogger(__name__)

CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


@contextmanager
def _without_usage() -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        raise click.UsageError(error.format_message()) from error


class Command(click.Command):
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
            except KeyboardInterrupt:
                ctx.exit(128 + signal.SIGINT)
            except BrokenPipeError:
                raise
            except OSError as error:
                log.error(f"Error: {error.strerror or error}" + (f": {error.filename}" if error.filename else "."))
        ctx.exit(1)
