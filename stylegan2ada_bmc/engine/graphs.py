"""Replays phases as CUDA graphs, which spares their thousands of kernel launches.

A graph is trusted only after it has given the plain phase's results on a batch that it was not recorded on.
"""

import gc
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..controllers import Controller
from ..runtime.devices import total_memory
from .capture import Recorder
from .phases import Pass

log = logging.getLogger(__name__)

Logged = list[dict[str, Tensor]]  # by pass
Work = Callable[[list[Pass]], Logged]  # leaves a phase's gradient in its optimiser

# Two plain runs differ too, since some CUDA kernels add in no fixed order. A stale input differs by about 1.
_TOLERANCE = 0.01
# The graphs keep a copy of the activations, beside those of whatever runs plainly.
_LARGEST_MEMORY_SHARE = 0.4


class Effects(NamedTuple):
    """Everything that running a phase may change."""

    gradient: Tensor
    buffers: Sequence[Tensor]
    generators: Sequence[torch.Generator]
    controllers: Sequence[Controller]

    def keep(self) -> Callable[[], None]:
        """Return a function that brings back the present state."""
        values = [buffer.clone() for buffer in self.buffers]
        states = [generator.get_state() for generator in self.generators]
        undoings = [controller.checkpoint() for controller in self.controllers]

        def bring_back() -> None:
            for buffer, value in zip(self.buffers, values, strict=True):
                buffer.data.copy_(value)
            for generator, state in zip(self.generators, states, strict=True):
                generator.set_state(state)
            for undo in undoings:
                undo()

        return bring_back

    def results(self, logged: Logged) -> list[Tensor]:
        """Return copies of all on which two runs of the phase must agree."""
        losses = [values for group in logged for name, values in group.items() if name.endswith(("/loss", "/reg"))]
        states = [generator.get_state() for generator in self.generators]
        return [tensor.clone() for tensor in (self.gradient, *losses, *self.buffers, *states)]


class _Graph:
    def __init__(self, work: Work, passes: list[Pass], recorder: Recorder) -> None:
        self.passes = [Pass(*map(_copy, batch)) for batch in passes]
        self.logged = Logged()
        self.replay = recorder.record(lambda: self.logged.extend(work(self.passes)))

    def __call__(self, passes: list[Pass]) -> Logged:
        for recorded, batch in zip(self.passes, passes, strict=True):
            for place, value in zip(recorded, batch, strict=True):
                if isinstance(place, Tensor) and isinstance(value, Tensor):
                    place.copy_(value)
        self.replay()
        return [{name: values.clone() for name, values in logged.items()} for logged in self.logged]


def _copy(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


class Graphs:
    """The phases of one trainer. They share memory and random streams, so a failed capture ends every graph."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.phases: list[GraphedPhase] = []
        self.measured: set[str] = set()

    def add(self, name: str, work: Work, effects: Effects | None) -> "GraphedPhase":
        """Return what stands in for `work`. Without `effects` it is never recorded, but its memory counts."""
        self.phases.append(GraphedPhase(name, work, effects, self))
        return self.phases[-1]

    def note_peak(self, name: str, peak: int) -> None:
        share = peak / total_memory(self.recorder.device)
        if share > _LARGEST_MEMORY_SHARE:
            self.give_up(f"{name} takes {share:.0%} of the device's memory, and a graph would hold that twice")
        self.measured.add(name)

    def give_up(self, reason: str) -> None:
        log.warning(f"Every phase runs without a CUDA graph: {reason}.")
        for phase in self.phases:
            phase.run_plainly()
        gc.collect()  # what a failed attempt has left may hold the graphs' memory
        torch.cuda.empty_cache()


class GraphedPhase:
    """In successive calls it warms up, measures its memory, records, checks, and from then on replays."""

    def __init__(self, name: str, work: Work, effects: Effects | None, graphs: Graphs) -> None:
        self.name, self.work, self.effects, self.graphs = name, work, effects, graphs
        self._next: Work = self._warm_up
        self._graph: Work | None = None

    @property
    def is_replaying(self) -> bool:
        return self._next is self._graph

    def __call__(self, passes: list[Pass]) -> Logged:
        return self._next(passes)

    def run_plainly(self) -> None:
        self._graph, self._next = None, self.work

    def _warm_up(self, passes: list[Pass]) -> Logged:
        """Run once unmeasured, since cuDNN now tries its algorithms in far more memory than the phase needs."""
        self._next = self._measure
        return self.work(passes)

    def _measure(self, passes: list[Pass]) -> Logged:
        device = self.graphs.recorder.device
        torch.cuda.reset_peak_memory_stats(device)
        logged = self.work(passes)
        self._next = self.work if self.effects is None else self._await_the_others
        self.graphs.note_peak(self.name, torch.cuda.max_memory_allocated(device))
        return logged

    def _await_the_others(self, passes: list[Pass]) -> Logged:
        if len(self.graphs.measured) < len(self.graphs.phases):
            return self.work(passes)
        return self._attempt(self._record, passes)

    def _attempt(self, step: Callable[[list[Pass], Effects], Logged], passes: list[Pass]) -> Logged:
        """Take the step, or if it fails, undo it and run plainly. A fault of the phase's own then shows again."""
        assert self.effects is not None
        bring_back = self.effects.keep()
        try:
            return step(passes, self.effects)
        except Exception as error:
            reason = " ".join(str(error).split()).rstrip(".")
        self.graphs.give_up(f"that of {self.name} failed ({reason})")
        bring_back()
        return self.work(passes)

    def _record(self, passes: list[Pass], effects: Effects) -> Logged:
        bring_back = effects.keep()
        self._graph = _Graph(self.work, passes, self.graphs.recorder)
        self._next = lambda passes: self._attempt(self._check, passes)
        bring_back()
        return self.work(passes)

    def _check(self, passes: list[Pass], effects: Effects) -> Logged:
        """Compare a replay with the plain phase, which runs last so that its results count."""
        assert self._graph is not None
        bring_back = effects.keep()
        replayed = effects.results(self._graph(passes))
        bring_back()
        logged = self.work(passes)
        if not effects.gradient.isfinite().all():  # an overflow says nothing about the graph: check again next time
            return logged
        if all(map(_agree, replayed, effects.results(logged))):
            self._next = self._graph
        else:
            log.warning(f"{self.name} runs without a CUDA graph: its results differ from the plain ones.")
            self.run_plainly()
        return logged


def _agree(found: Tensor, expected: Tensor) -> bool:
    if not expected.is_floating_point():
        return torch.equal(found, expected)
    return bool((found - expected).norm() <= _TOLERANCE * expected.norm())
