"""Where an average iteration's time goes, by PyTorch's profiler. On CUDA that is the kernels' time, without graphs."""

import tempfile
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import torch
from torch.autograd import DeviceType

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.run.assembly import new_engine
from stylegan2ada_bmc.run.machine import set_up
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.runtime.console import format_table
from stylegan2ada_bmc.runtime.processes import Processes

from . import ours
from .iterations import Work
from .race import Track

_ROWS = 30


def _record(work: Work, track: Track) -> tuple[torch.profiler.profile, int]:
    """Return the record of one cycle of the lazy penalties, and its number of iterations."""
    with tempfile.TemporaryDirectory() as folder:
        plan = plan_run(Settings(**work.flags_in(folder, track.device) | {"graphs": False}))
        set_up(plan.device, plan.settings)
        engine = new_engine(plan, Processes(plan.device))
        cycle = max(phase.interval for phase in engine.phases if phase.objective)
        with closing(ours.batches(plan)) as stream:
            batch = next(stream)
    engine.iterate(*batch)  # which has every phase, and so all of cuDNN's searches
    with torch.profiler.profile(record_shapes=True, acc_events=True) as profiler:
        for _ in range(cycle):
            engine.iterate(*batch)
    return profiler, cycle


def _table(heading: str, averages: Iterable[Any], cycle: int, on_cuda: bool) -> str:
    operations = [one for one in averages if one.device_type == DeviceType.CPU]  # the rest are their kernels
    microseconds = {one: one.self_device_time_total if on_cuda else one.self_cpu_time_total for one in operations}
    total = sum(microseconds.values())
    rows = [["all", "", f"{total / cycle / 1000:.2f}", "100.0%"]]
    for one in sorted(operations, key=lambda one: -microseconds[one])[:_ROWS]:
        name = " ".join([one.key, *(str(shape) for shape in one.input_shapes[:3] if shape)])
        time = microseconds[one]
        rows.append([name, f"{one.count / cycle:.1f}", f"{time / cycle / 1000:.2f}", f"{time / total:.1%}"])
    return format_table([heading, "calls", "ms", "share"], rows)


def describe(work: Work, track: Track) -> str:
    if track.device.type == "mps":
        raise InputError("PyTorch's profiler cannot time Apple's GPUs.")
    torch.set_num_threads(track.threads)
    profiler, cycle = _record(work, track)
    tables = [
        _table(heading, profiler.key_averages(group_by_input_shape=by_shape), cycle, track.device.type == "cuda")
        for heading, by_shape in (("operation", False), ("operation and shapes", True))
    ]
    return "\n\n".join(tables)
