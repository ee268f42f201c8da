"""Replays a phase as a CUDA graph, which spares its thousands of kernel launches.

A graph is trusted only after it has given the plain phase's results on a batch that it was not recorded on.
"""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from ..devices import total_memory
from .phases import Pass

log = logging.getLogger(__name__)

Logged = list[dict[str, Tensor]]  # by pass
DrawLabels = Callable[[int], Tensor]
# Leaves a phase's gradient in its optimiser. Whatever it needs from the host, it gets from the function given.
Work = Callable[[list[Pass], DrawLabels], Logged]

# Two plain runs differ too, since some CUDA kernels add in no fixed order. A stale input differs by about 1.
_TOLERANCE = 0.01


class Recorder(Protocol):
    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """A function that repeats the work's operations on the same memory, without its Python."""


class CudaRecorder:
    """The graphs share their working memory, so one's results must be used before the next is replayed."""

    def __init__(self, device: torch.device, generators: Sequence[torch.Generator]) -> None:
        self.device = device
        self.generators = [generator for generator in generators if generator.device.type == "cuda"]
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    @functools.cached_property
    def _has_room(self) -> bool:
        """First asked when every phase has run plainly, and the allocator still holds what they took."""
        return torch.cuda.memory_reserved(self.device) < 0.4 * total_memory(self.device)

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        if not self._has_room:
            raise RuntimeError("its activations could not be held twice, in the graph and out of it")
        graph = torch.cuda.CUDAGraph()
        every = [*self.generators, torch.cuda.default_generators[self.device.index]]
        untouched = [generator.clone_state() for generator in every]
        for generator in self.generators:
            graph.register_generator_state(generator)
        try:
            # A failed capture puts back neither the stream nor the generators. Other threads pin memory meanwhile.
            with (
                torch.cuda.stream(self.stream),
                torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"),
            ):
                work()
        except RuntimeError:
            for generator, state in zip(every, untouched, strict=True):
                generator.graphsafe_set_state(state)
            raise
        return graph.replay


class Effects(NamedTuple):
    """Everything that running a phase may change."""

    gradient: Tensor
    buffers: Sequence[Tensor]
    generators: Sequence[torch.Generator]
    controllers: Sequence[nn.Module]  # which may also bind their attributes anew

    def attributes(self) -> list[dict[str, Any]]:
        return [dict(vars(controller)) for controller in self.controllers]

    def keep(self) -> Callable[[], None]:
        """A function that brings back the present state."""
        values = [buffer.clone() for buffer in self.buffers]
        states = [generator.get_state() for generator in self.generators]
        attributes = self.attributes()

        def bring_back() -> None:
            for buffer, value in zip(self.buffers, values, strict=True):
                buffer.data.copy_(value)
            for generator, state in zip(self.generators, states, strict=True):
                generator.set_state(state)
            for controller, kept in zip(self.controllers, attributes, strict=True):
                vars(controller).update(kept)

        return bring_back


class _Graph:
    def __init__(
        self, work: Work, passes: list[Pass], labels: list[Tensor], effects: Effects, recorder: Recorder
    ) -> None:
        self.passes = [batch._replace(reals=batch.reals.clone(), labels=batch.labels.clone()) for batch in passes]
        self.labels, self.logged = labels, Logged()
        waiting, before = iter(labels), effects.attributes()
        self.replay = recorder.record(lambda: self.logged.extend(work(self.passes, lambda count: next(waiting))))
        self.bindings: list[tuple[nn.Module, dict[str, Any]]] = [
            (controller, {name: value for name, value in vars(controller).items() if value is not old[name]})
            for controller, old in zip(effects.controllers, before, strict=True)
        ]

    def __call__(self, passes: list[Pass], draw_labels: DrawLabels) -> Logged:
        for place, batch in zip(self.passes, passes, strict=True):
            place.reals.copy_(batch.reals)
            place.labels.copy_(batch.labels)
        for labels in self.labels:
            labels.copy_(draw_labels(len(labels)))
        self.replay()
        for controller, bindings in self.bindings:
            vars(controller).update(bindings)
        return [{name: values.clone() for name, values in logged.items()} for logged in self.logged]


class GraphedPhase:
    """Stands in for `work`. It warms up, records and checks in its first three calls, and replays from then on."""

    def __init__(self, name: str, work: Work, effects: Effects, recorder: Recorder) -> None:
        self.name, self.work, self.effects, self.recorder = name, work, effects, recorder
        self._next: Work = self._warm_up
        self._labels: list[Tensor] = []
        self._graph: Work | None = None

    @property
    def is_replaying(self) -> bool:
        return self._next is self._graph

    def __call__(self, passes: list[Pass], draw_labels: DrawLabels) -> Logged:
        return self._next(passes, draw_labels)

    def _warm_up(self, passes: list[Pass], draw_labels: DrawLabels) -> Logged:
        def noting(count: int) -> Tensor:
            self._labels.append(draw_labels(count))
            return self._labels[-1]

        self._next = self._record
        return self.work(passes, noting)

    def _record(self, passes: list[Pass], draw_labels: DrawLabels) -> Logged:
        bring_back = self.effects.keep()
        try:
            self._graph, self._next = _Graph(self.work, passes, self._labels, self.effects, self.recorder), self._check
        except RuntimeError as error:
            self._step_aside(str(error).partition("\n")[0])
        bring_back()
        return self.work(passes, draw_labels)

    def _check(self, passes: list[Pass], draw_labels: DrawLabels) -> Logged:
        """The plain phase runs last, so its results are the ones that count."""
        assert self._graph is not None
        bring_back = self.effects.keep()
        replayed = self._results(self._graph(passes, draw_labels))
        bring_back()
        logged = self.work(passes, draw_labels)
        if all(map(_agree, replayed, self._results(logged))):
            self._next = self._graph
        else:
            self._step_aside("its results differ from the plain ones")
        return logged

    def _results(self, logged: Logged) -> list[Tensor]:
        losses = [values for group in logged for name, values in group.items() if name.endswith(("/loss", "/reg"))]
        states = [generator.get_state() for generator in self.effects.generators]
        return [tensor.clone() for tensor in (self.effects.gradient, *losses, *self.effects.buffers, *states)]

    def _step_aside(self, reason: str) -> None:
        log.warning(f"{self.name} runs without a CUDA graph: {reason.rstrip('.')}.")
        self._graph, self._next = None, self.work


def _agree(found: Tensor, expected: Tensor) -> bool:
    if not expected.is_floating_point():
        return torch.equal(found, expected)
    return bool((found - expected).norm() <= _TOLERANCE * expected.norm())
