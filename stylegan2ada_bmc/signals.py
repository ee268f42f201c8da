"""Turns the signals that end a job into a request to stop at the next safe point."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)
_received: list[int] = []


def stop_requested() -> bool:
    return bool(_received)


@contextmanager
def deferring_stops(on_signal: Callable[[], object] = lambda: None) -> Iterator[None]:
    def note(number: int, _frame: object) -> None:
        _received.append(number)
        on_signal()

    previous = {number: signal.signal(number, note) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        _received.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)


def ignore_stops(*_: object) -> None:
    """For helper processes. A terminal or a scheduler signals them too, but their parent ends them."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
