"""Turns --device into a device that exists, and looks after its memory."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch

from ..errors import InputError
from .cuda_support import check_card, cuda_is_usable


def choose_device(name: str = "auto", count: int = 1) -> torch.device:
    """Return the first of `count` devices. `auto` is CUDA, else Apple's MPS, else the CPU."""
    if name == "auto":
        name = "cuda" if cuda_is_usable() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, colon, number = name.partition(":")
    if name not in ("cpu", "mps") and (kind != "cuda" or (colon and not number.isdecimal())):
        raise InputError(f"--device must be auto, cpu, mps, cuda or cuda:N, not {name!r}.")
    if name == "cpu":
        return torch.device("cpu")
    first = int(number or 0)
    if kind == "cuda":
        present = torch.cuda.device_count() if cuda_is_usable() else 0
    else:
        present = int(torch.backends.mps.is_available())
    if first + count > present:
        flags = f"--device={name}" + (f" with --gpus={count}" if count > 1 else "")
        raise InputError(f"{flags} needs {first + count} {kind.upper()} device(s), but torch finds {present}.")
    if kind == "cuda":
        for index in range(first, first + count):
            check_card(torch.device(kind, index))
    return torch.device(kind, first)


def total_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total


def half_precision(device: torch.device) -> torch.dtype:
    """The type in which StyleGAN2's highest resolutions train. Emulated bfloat16 would be slower than float32."""
    if device.type == "cuda":
        return torch.float16
    in_hardware = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if in_hardware else torch.float32


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, so the next one is faulted in page by page."""
    _tune_malloc(most_mappings=0, trim_threshold=2**31 - 1)


def release_freed_memory() -> None:
    """Go back to glibc's defaults."""
    _tune_malloc(most_mappings=65536, trim_threshold=128 * 1024)


def _tune_malloc(most_mappings: int, trim_threshold: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        glibc.mallopt(-4, most_mappings)
        glibc.mallopt(-1, trim_threshold)
        glibc.malloc_trim(0)


@contextmanager
def without_tf32() -> Iterator[None]:
    """Switch TF32 off, for results that must not depend on --allow-tf32."""
    settings: Any = torch.backends.cudnn, torch.backends.cuda.matmul
    before = [backend.allow_tf32 for backend in settings]
    settings[0].allow_tf32 = settings[1].allow_tf32 = False
    try:
        yield
    finally:
        settings[0].allow_tf32, settings[1].allow_tf32 = before
