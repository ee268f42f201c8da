"""Runs a script with the CPU standing in for every CUDA call that NVIDIA's training loop makes."""

import runpy
import sys
import types
from pathlib import Path

import torch


class Event:
    def __init__(self, **_):
        pass

    def record(self, *_):
        pass

    synchronize = record

    def elapsed_time(self, _):
        return 0.0


class TorchOnCpu:
    """`torch`, as the training loop's module sees it."""

    cuda = types.SimpleNamespace(
        Event=Event,
        **dict.fromkeys(
            ["current_stream", "max_memory_allocated", "max_memory_reserved", "reset_peak_memory_stats"], lambda *_: 0
        ),
    )
    empty = staticmethod(torch.zeros)  # their start-up summary runs G on uninitialised memory

    def device(self, *_):
        return torch.device("cpu")

    def __getattr__(self, name):
        return getattr(torch, name)


script = Path(sys.argv.pop(1))
sys.path.insert(0, str(script.parent))
import checkout_mends  # noqa: E402

mend = checkout_mends.apply


def mend_and_stand_in():
    mend()
    from training import training_loop

    training_loop.torch = TorchOnCpu()
    torch.Tensor.pin_memory = lambda self: self
    # Their --kimg is whole thousands. Sixteen images a tick, and eight iterations, are enough here.
    loop = training_loop.training_loop
    training_loop.training_loop = lambda **options: loop(**options | {"total_kimg": 0.032, "kimg_per_tick": 0.016})
    grid = training_loop.setup_snapshot_image_grid
    training_loop.setup_snapshot_image_grid = lambda **options: ((2, 2), *(array[:4] for array in grid(**options)[1:]))


checkout_mends.apply = mend_and_stand_in
runpy.run_path(str(script), run_name="__main__")
