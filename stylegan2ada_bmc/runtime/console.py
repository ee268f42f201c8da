"""Sends the package's log to the terminal, clear of any progress bar, and copies it to a run's log.txt."""

import logging
import os
import re
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

from ..errors import InputError
from .signals import request_stop

_LOGGER = logging.getLogger(__name__.partition(".")[0])
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Console(logging.Handler):
    def __init__(self, quiet: bool = False) -> None:
        super().__init__(logging.INFO)
        self.shown_from = logging.WARNING if quiet else logging.INFO  # log.txt gets every line
        self._copy: Path | None = None
        self._earlier: list[str] = []

    def __enter__(self) -> "Console":
        self._level_before = _LOGGER.level
        _LOGGER.setLevel(logging.INFO)
        _LOGGER.addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        _LOGGER.removeHandler(self)
        _LOGGER.setLevel(self._level_before)

    def copy_to(self, path: Path | None) -> None:
        """Copy the log there from now on, starting with the warnings that no file has had."""
        self._copy = path
        earlier, self._earlier = self._earlier, []
        self._append(earlier)

    def emit(self, record: logging.LogRecord) -> None:
        # File names can hold anything, terminal commands included.
        line = _CONTROL.sub(lambda match: repr(match[0])[1:-1], self.format(record))
        stream = sys.stdout if record.levelno < logging.WARNING else sys.stderr
        encoding = getattr(stream, "encoding", None) or "utf-8"
        if self._copy or record.levelno >= logging.WARNING:
            self._append([line])
        if stream is None or record.levelno < self.shown_from:  # None if it was closed before Python started
            return
        try:
            tqdm.write(line.encode(encoding, "backslashreplace").decode(encoding), stream)
            stream.flush()
        except OSError:
            if not request_stop(signal.SIGPIPE):
                raise
            # What is still buffered would fail again as Python exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

    def _append(self, lines: list[str]) -> None:
        if self._copy is None:
            self._earlier += lines
            return
        # On a full disk the terminal must still get the message that says so.
        with suppress(OSError), self._copy.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(f"{line}\n" for line in lines)


def _consoles() -> list[Console]:
    return [handler for handler in _LOGGER.handlers if isinstance(handler, Console)]


def is_quiet() -> bool:
    return any(console.shown_from > logging.INFO for console in _consoles())


@contextmanager
def logging_at(level: int, *loggers: logging.Logger) -> Iterator[None]:
    """Silence other libraries' loggers below that level, for the block alone."""
    before = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(level)
    try:
        yield
    finally:
        for logger, earlier in zip(loggers, before, strict=True):
            logger.setLevel(earlier)


def quieten() -> None:
    for console in _consoles():
        console.shown_from = logging.ERROR


@contextmanager
def copying_log_to(path: Path) -> Iterator[None]:
    """Copy the log to that file, with any error that ends the block."""
    for console in _consoles():
        console.copy_to(path)
    try:
        yield
    except Exception as error:
        told = f"Error: {error}" if isinstance(error, InputError | OSError) else traceback.format_exc()
        for console in _consoles():
            console._append([told])
        raise
    finally:
        for console in _consoles():
            console.copy_to(None)


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours:02d}h {minutes:02d}m"
    if hours:
        return f"{hours}h {minutes:02d}m {seconds:02d}s"
    return f"{minutes}m {seconds:02d}s" if minutes else f"{seconds}s"


def format_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
