"""Captures work as a CUDA graph, and clears up after a capture that fails."""

import contextlib
from collections.abc import Callable, Sequence

import torch


class Recorder:
    """The graphs share their working memory, so one's results must be used before the next is replayed."""

    def __init__(self, device: torch.device, generators: Sequence[torch.Generator]) -> None:
        self.device = device
        self.generators = [generator for generator in generators if generator.device.type == "cuda"]
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """Return a function that repeats the work's operations on the same memory, without its Python.

        If this raises, the graphs recorded before must not be replayed again: they hold the generators' old states.
        """
        graph = torch.cuda.CUDAGraph()
        every = [*self.generators, torch.cuda.default_generators[self.device.index]]
        untouched = [generator.clone_state() for generator in every]
        if torch.__version__ < "2.14":  # which finds them by itself, and deprecates this
            for generator in self.generators:
                graph.register_generator_state(generator)
        try:
            # A failed capture does not put back the stream. Other threads pin memory meanwhile.
            with (
                torch.cuda.stream(self.stream),
                torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"),
            ):
                work()
        except Exception:
            # Before 2.13 the states stay in their capturing mode, in which every later draw fails.
            for generator, state in zip(every, untouched, strict=True):
                generator.graphsafe_set_state(state)
            self._close_pool()
            raise
        return graph.replay

    def _close_pool(self) -> None:
        """Close the pool, which torch 2.11 leaves open if CUDA refused the capture. No cache is freed until then."""
        with contextlib.suppress(RuntimeError):  # it was closed
            torch._C._cuda_endAllocateToPool(self.device.index, self.pool)
            torch._C._cuda_releasePool(self.device.index, self.pool)
