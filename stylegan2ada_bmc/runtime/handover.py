"""Passes something that was loaded to be checked on to its first user, who then need not load it again."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Handover(Generic[T]):
    """It holds the thing only until that is taken, and travels to other processes empty."""

    def __init__(self, loaded: T | None = None) -> None:
        self._loaded = loaded

    def take(self, load: Callable[[], T]) -> T:
        """Return what is held, or else what `load` returns."""
        loaded, self._loaded = self._loaded, None
        return load() if loaded is None else loaded

    def drop(self) -> None:
        self._loaded = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Handover, ()
