"""Turns whatever ends a job into a request to stop at the next safe point."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGHUP)
_received: list[int] = []
_listeners: list[Callable[[int], object]] = []


def stop_signal() -> int | None:
    """Return the first signal that asked for a stop."""
    return _received[0] if _received else None


def stop_requested() -> bool:
    return bool(_received)


def request_stop(number: int) -> bool:
    """Act as if that signal had come. Return False, and do nothing, unless stops are being deferred."""
    if not _listeners:
        return False
    _received.append(number)
    _listeners[-1](number)
    return True


@contextmanager
def deferring_stops(on_signal: Callable[[int], object] = lambda number: None) -> Iterator[None]:
    numbers = list(STOP_SIGNALS)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # nohup
        numbers.remove(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():  # the only one that may set handlers
        numbers = []
    _listeners.append(on_signal)
    previous = {number: signal.signal(number, lambda number, _: request_stop(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        _listeners.pop()
        _received.clear()


@contextmanager
def keeping_handler(number: int) -> Iterator[None]:
    """Undo whatever the block does to the handler of that signal."""
    before = signal.getsignal(number)
    try:
        yield
    finally:
        if signal.getsignal(number) is not before:
            signal.signal(number, before)


def ignore_stops(*_: object) -> None:
    """Make a helper process deaf to them. A terminal or a scheduler signals it too, but its parent ends it."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
