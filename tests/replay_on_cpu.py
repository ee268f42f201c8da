"""A stand-in for CUDA's graph capture: it repeats the recorded operations on the same memory, without their Python."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten


def memory(tensor):
    return tensor.untyped_storage().data_ptr()


def frozen(tree):
    """The same memory, whatever later happens to the tensors' shapes or histories."""
    return tree_map_only(torch.Tensor, lambda tensor: aten.alias(tensor.data), tree)


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        inputs = frozen((args, kwargs or {}))
        result = function(*args, **(kwargs or {}))
        if not (function.is_view or "empty" in function.__name__ or torch.Tag.inplace_view in function.tags):
            self.steps.append((function, *inputs, frozen(result)))
        return result

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, result in self.steps:
            for place, value in zip(tree_leaves(result), tree_leaves(function(*args, **kwargs)), strict=True):
                if isinstance(place, torch.Tensor) and memory(place) != memory(value):
                    place.copy_(value)


class CpuRecorder:
    """The compiled kernels pass by PyTorch's dispatcher, so this needs the reference ops."""

    def record(self, work):
        with _Tape() as tape:
            work()
        return tape.replay
