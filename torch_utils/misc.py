"""Small helpers under upstream's names."""

import functools
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

nan_to_num = torch.nan_to_num
suppress_tracer_warnings = functools.partial(warnings.catch_warnings, action="ignore", category=torch.jit.TracerWarning)


def constant(value: Any, shape: Any = None, dtype: Any = None, device: Any = None, memory_format: Any = None) -> Tensor:
    tensor = torch.as_tensor(value, dtype=dtype or torch.get_default_dtype(), device=device)
    return (tensor if shape is None else tensor.expand(shape)).contiguous(
        memory_format=memory_format or torch.contiguous_format
    )


def assert_shape(tensor: Tensor, ref_shape: Sequence[int | None]) -> None:
    """None matches any size."""
    sizes = zip(tensor.shape, ref_shape, strict=False)
    if tensor.ndim != len(ref_shape) or any(wanted not in (None, size) for size, wanted in sizes):
        raise AssertionError(f"the shape is {list(tensor.shape)}, not {list(ref_shape)}")


def profiled_function(fn: Callable[..., Any]) -> Callable[..., Any]:
    return torch.profiler.record_function(fn.__name__)(fn)


def named_params_and_buffers(module: nn.Module) -> list[tuple[str, Tensor]]:
    return list(itertools.chain(module.named_parameters(), module.named_buffers()))


def params_and_buffers(module: nn.Module) -> list[Tensor]:
    return [tensor for _, tensor in named_params_and_buffers(module)]


def copy_params_and_buffers(src_module: nn.Module, dst_module: nn.Module, require_all: bool = False) -> None:
    missing, _ = dst_module.load_state_dict(src_module.state_dict(), strict=False)
    if require_all and missing:
        raise AssertionError(f"the source has no {missing[0]}")
