"""Tells the callbacks of one process what happens, and pools the verdicts of all processes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ...engine.statistics import Summary
from .base import Callback, Training, Verdict


class Audience:
    """Every process calls every method that returns verdicts, and all get the same ones."""

    def __init__(self, callbacks: Sequence[Callback], training: Training) -> None:
        self.training = training
        self.callbacks: dict[str, Callback] = {}  # by the name under which its state is saved
        counts = Counter[str]()
        for callback in callbacks:
            name = type(callback).__name__
            counts[name] += 1
            if callback.in_every_process or training.processes.is_main:
                self.callbacks[name if counts[name] == 1 else f"{name} {counts[name]}"] = callback

    @contextmanager
    def listening(self) -> Iterator[set[Verdict]]:
        """Start each callback, and end each that has started, whatever goes wrong."""
        with ExitStack() as stack:
            try:
                verdicts = []
                for callback in self.callbacks.values():
                    verdicts.append(callback.on_start(self.training))
                    stack.callback(callback.on_end, self.training)
                yield self._pooled(verdicts)
            except BaseException:
                self.training.status = "failed"
                raise

    def iteration(self) -> None:
        for callback in self.callbacks.values():
            callback.on_iteration(self.training)

    def tick(self, statistics: Summary) -> set[Verdict]:
        return self._pooled([callback.on_tick(self.training, statistics) for callback in self.callbacks.values()])

    def snapshot(self, path: Path) -> None:
        for callback in self.callbacks.values():
            callback.on_snapshot(self.training, path)

    def after_snapshot(self, path: Path) -> set[Verdict]:
        verdicts = []
        for callback in self.callbacks.values():
            if scores := callback.after_snapshot(self.training, path):
                verdicts += [listener.on_scores(self.training, scores) for listener in self.callbacks.values()]
        return self._pooled(verdicts)

    def _pooled(self, verdicts: list[Verdict | None]) -> set[Verdict]:
        given = self.training.processes.any_of(*(verdict in verdicts for verdict in Verdict))
        return {verdict for verdict, is_given in zip(Verdict, given, strict=True) if is_given}

    def states_to_keep(self) -> set[int]:
        return {images for callback in self.callbacks.values() for images in callback.states_to_keep()}

    def state_dict(self) -> dict[str, Any]:
        states = {name: callback.state_dict() for name, callback in self.callbacks.items()}
        return {name: state for name, state in states.items() if state}

    def load_state_dict(self, states: dict[str, Any]) -> None:
        for name, state in states.items():
            if name in self.callbacks:
                self.callbacks[name].load_state_dict(state)
