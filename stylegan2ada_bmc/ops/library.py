"""The C interface of the compiled kernels. The structs mirror those in csrc/."""

import ctypes
from ctypes import c_float, c_int32, c_int64, c_void_p
from pathlib import Path

import torch
from torch import Tensor

from .build import CUDA_ONLY_NAMES, KERNEL_NAMES, KernelError

DTYPE_CODES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Launch(ctypes.Structure):
    _fields_ = _fields(c_void_p, "stream") + _fields(c_int32, "device threads")


class BiasAct(ctypes.Structure):
    _fields_ = (
        _fields(c_void_p, "x bias grad out")
        + _fields(c_int64, "size channels inner")
        + _fields(c_int32, "dtype curve order")
        + _fields(c_float, "slope gain clamp")
    )


class StyledAct(ctypes.Structure):
    _fields_ = (
        _fields(c_void_p * 4, "inputs")
        + _fields(c_void_p * 3, "outputs")
        + _fields(c_void_p, "noise")
        + _fields(c_void_p * 5, "terms probes sums")
        + _fields(c_int32, "planes pixels lanes channels chunks noise_stride dtype order branches")
        + _fields(c_float, "slope gain clamp")
    )


class Upfirdn(ctypes.Structure):
    _fields_ = (
        _fields(c_void_p, "x filter out")
        + _fields(c_int32, "planes lanes")
        + _fields(c_int32 * 6, "rows columns")
        + _fields(c_int32, "dtype correlate")
        + _fields(c_float, "gain")
    )


class Library:
    def __init__(self, path: Path) -> None:
        try:
            handle = ctypes.CDLL(str(path))
        except OSError as error:
            raise KernelError(f"they could not be loaded ({error})") from error
        self._functions = {name: getattr(handle, name) for name in KERNEL_NAMES}
        self._functions |= {name: getattr(handle, name) for name in CUDA_ONLY_NAMES if hasattr(handle, name)}
        for function in self._functions.values():
            function.restype = ctypes.c_char_p

    def has(self, name: str) -> bool:
        return name in self._functions

    def run(self, name: str, op: ctypes.Structure, device: torch.device) -> None:
        if device.type == "cuda":
            launch = Launch(torch.cuda.current_stream(device).cuda_stream, device.index, 0)
        else:
            launch = Launch(None, 0, torch.get_num_threads())
        if error := self._functions[name](ctypes.byref(op), ctypes.byref(launch)):
            raise KernelError(f"{name} did not launch ({error.decode()})")


def layout_of(x: Tensor) -> torch.memory_format:
    """The dense layout in which the kernels take `x`."""
    channels_last = x.ndim == 4 and x.stride(1) == 1 and not x.is_contiguous()
    return torch.channels_last if channels_last else torch.contiguous_format
