"""The device and the ops that a run will use, and torch's switches while it does."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import torch

from .. import ops
from ..config.settings import Settings
from ..ops.backend import do_without_kernels, kernel_obstacle
from ..runtime.devices import choose_device, keep_freed_memory, release_freed_memory
from ..runtime.launchers import run_apart


class Machine(NamedTuple):
    device: torch.device  # the first process's
    backend: str  # native or reference


def check_machine(settings: Settings, device: torch.device | None) -> Machine:
    """`device` is this process's, if torchrun has started it.

    A process that launches the others must not open a CUDA context to try the kernels. It would hold the first card's
    memory for the whole run, and on an exclusive card lock out the first worker.
    """
    launches = device is None and settings.gpus > 1
    device = device or choose_device(settings.device, settings.gpus)
    ops.set_backend(settings.ops)
    if not launches or device.type != "cuda" or settings.ops == "reference":
        return Machine(device, ops.describe_backend(device))
    if obstacle := run_apart(functools.partial(kernel_obstacle, device)):
        do_without_kernels(obstacle)
        return Machine(device, "reference")
    return Machine(device, "native")


def set_up(device: torch.device, settings: Settings) -> None:
    ops.set_backend(settings.ops)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = not settings.nobench
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = settings.allow_tf32
    else:
        keep_freed_memory()


@contextmanager
def set_up_for_now(device: torch.device, settings: Settings) -> Iterator[None]:
    """As `set_up`, until the block ends."""
    with ExitStack() as stack:
        if device.type == "cuda":
            cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
            stack.callback(torch.cuda.set_device, torch.cuda.current_device())
            stack.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
            stack.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            stack.callback(setattr, matmul, "allow_tf32", matmul.allow_tf32)
        else:
            stack.callback(release_freed_memory)
        set_up(device, settings)
        yield


@contextmanager
def as_in_a_new_process() -> Iterator[None]:
    """Undo, for the block, what a caller may have switched in torch, and keep the caller's random stream."""
    with ExitStack() as stack:
        stack.callback(ops.set_backend, ops.set_backend("auto"))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.random.fork_rng(devices=[]))
        yield
