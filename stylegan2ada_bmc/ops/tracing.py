"""What lets torch.jit.trace, torch.export and torch.compile record a network.

They cannot see into the kernels or our own derivatives, so while they record, the ops are plain PyTorch.
"""

import functools
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn

Method = TypeVar("Method", bound=Callable[..., Any])


def is_traced(*operands: Tensor | None) -> bool:
    """Return whether an op on these tensors is being recorded into a graph."""
    if torch.compiler.is_compiling():
        return not _is_compiling_a_gradient(operands)
    return torch.jit.is_tracing()


def _is_compiling_a_gradient(values: Iterable[object]) -> bool:
    # Not is_exporting(), which torch 2.11 also says under torch.compile.
    if not (torch.compiler.is_dynamo_compiling() and torch.is_grad_enabled()):
        return False
    return any(isinstance(value, Tensor) and value.requires_grad for value in values)


def traceable(forward: Method) -> Method:
    """Mark a network's entry point. Under torch.compile, a call that records gradients runs uncompiled.

    A compiled graph has no second derivative, and torch 2.11 can then leave a penalty's gradient out without a word.
    """

    @functools.wraps(forward)
    def run(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            if _is_compiling_a_gradient([*args, *kwargs.values(), *self.parameters(), *self.buffers()]):
                return torch.compiler.disable(forward)(self, *args, **kwargs)
        elif torch.jit.is_tracing():
            with warnings.catch_warnings():
                # Our code branches only on widths and picture sizes, which are the same in every call.
                warnings.filterwarnings("ignore", category=torch.jit.TracerWarning, module=r"stylegan2ada_bmc\.")
                return forward(self, *args, **kwargs)
        return forward(self, *args, **kwargs)

    return cast(Method, run)
