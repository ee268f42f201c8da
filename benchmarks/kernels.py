"""Each kernel alone on large inputs, beside the peers' and beside a plain copy of as many bytes."""

import importlib
import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.runtime.console import format_table
from stylegan2ada_bmc.runtime.devices import half_precision, keep_freed_memory

from . import peer
from .race import Clock, Track, ratio

_ROUNDS = 7
_BINOMIAL = torch.tensor([1.0, 3, 3, 1]) / 8
_RESAMPLINGS: dict[str, dict[str, Any]] = {
    "blur": {"padding": [2, 1, 2, 1]},
    "enlarge": {"up": 2, "padding": [2, 1, 2, 1], "gain": 4},
    "reduce": {"down": 2, "padding": 1},
}
# The tensors that each must read and write, in units of the larger one.
_TRAFFIC = {"copy": 2, "bias_act": 2, "bias_act gradient": 3, "blur": 2, "enlarge": 1.25, "reduce": 1.25}


class _Case(NamedTuple):
    kernel: str
    dtype: torch.dtype
    layout: torch.memory_format


def _cases(device: torch.device) -> list[_Case]:
    types = dict.fromkeys([torch.float32, half_precision(device)])
    layouts = torch.channels_last, torch.contiguous_format
    return [_Case(kernel, *form) for form in itertools.product(types, layouts) for kernel in _TRAFFIC]


def _call(case: _Case, x: Tensor, bias_act: Any, upfirdn2d: Any) -> Callable[[], object]:
    if case.kernel == "copy":
        return partial(torch.empty_like(x).copy_, x)
    if case.kernel in _RESAMPLINGS:
        source = x[:, :, ::2, ::2].contiguous(memory_format=case.layout) if case.kernel == "enlarge" else x
        return partial(upfirdn2d, source, _BINOMIAL.outer(_BINOMIAL).to(x.device), **_RESAMPLINGS[case.kernel])
    activate = partial(bias_act, b=x[0, :, 0, 0].contiguous(), act="lrelu", clamp=256)
    if case.kernel == "bias_act":
        return partial(activate, x)
    leaf = x.detach().requires_grad_()
    return partial(torch.autograd.grad, activate(leaf), leaf, x, retain_graph=True)


def _shape(track: Track) -> tuple[int, ...]:
    """Far larger than any cache, except in a rehearsal."""
    if track.small:
        return 2, 8, 8, 8
    return 128 if track.device.type == "cuda" else 16, 128, 128, 128


def _calls(shape: tuple[int, ...], device: torch.device, *functions: Any) -> Iterator[Callable[[], object]]:
    values = torch.randn(shape, device=device)
    for case in _cases(device):
        call = _call(case, values.to(case.dtype, memory_format=case.layout), *functions)
        call()
        yield from itertools.repeat(call, _ROUNDS)


def _run(track: Track, checkout: Path | None, clock: Clock) -> None:
    keep_freed_memory()  # for all, or page faults would be what is timed
    functions = [ops.bias_act, ops.upfirdn2d]
    if checkout:
        peer.enter(checkout)
        functions = [
            getattr(importlib.import_module(f"torch_utils.ops.{op.__name__}"), op.__name__) for op in functions
        ]
    repeats = 20 if clock.device.type == "cuda" and not track.small else 1
    for call in _calls(_shape(track), clock.device, *functions):
        clock.start()
        for _ in range(repeats):
            call()
        clock.stop()
    clock.start()


def compare(checkouts: Sequence[Path], track: Track) -> str:
    cases, peers = _cases(track.device), {peer.name_of(path): partial(_run, track, path) for path in checkouts}
    results = track.race({"ours": partial(_run, track, None), **peers}, len(cases) * _ROUNDS)
    if "ours" not in results.laps:
        return "\n".join(results.notes())

    def seconds(name: str, case: _Case) -> list[float]:
        return results.seconds(name)[cases.index(case) * _ROUNDS :][:_ROUNDS]

    rows = []
    for case in cases:
        if case.kernel != "copy":
            own, copy = seconds("ours", case), statistics.median(seconds("ours", case._replace(kernel="copy")))
            share = _TRAFFIC[case.kernel] / statistics.median(own) / (_TRAFFIC["copy"] / copy)
            theirs = min((seconds(name, case) for name in peers if name in results.laps), key=sum, default=None)
            layout = "NHWC" if case.layout == torch.channels_last else "NCHW"
            rows.append(
                [
                    case.kernel,
                    str(case.dtype)[6:],
                    layout,
                    f"{share:.0%}",
                    ratio(theirs, own, typical=True) if theirs else "",
                ]
            )
    finished = [name for name in peers if name in results.laps]
    against = f"speed against {' or '.join(finished)}" if finished else ""
    if len(finished) > 1:
        against += ", the faster"
    table = format_table(["kernel", "type", "layout", "of copy bandwidth", against], rows)
    return "\n".join([f"Kernels on tensors of {list(_shape(track))}", table, *results.notes()])
