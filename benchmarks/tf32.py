"""TF32, simulated: the operands of float32 products and convolutions keep 10 bits of mantissa, and the sums all 23."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

_DROPPED_BITS = 13
# Which arguments are multiplied. The backward pass is made of the same operations.
_FACTORS = {
    aten.mm: (0, 1),
    aten.bmm: (0, 1),
    aten.addmm: (1, 2),
    aten.baddbmm: (1, 2),
    aten.convolution: (0, 1),
    aten.convolution_backward: (0, 1, 2),
}


def to_tf32(x: Tensor) -> Tensor:
    """Round to the nearest value, with ties away from zero."""
    bits = x.view(torch.int32) + (1 << _DROPPED_BITS - 1)
    return (bits >> _DROPPED_BITS << _DROPPED_BITS).view(torch.float32)


class RoundingToTf32(TorchDispatchMode):
    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args = list(args)
        for place in _FACTORS.get(function.overloadpacket, ()):
            if args[place].dtype == torch.float32:
                args[place] = to_tf32(args[place])
        return function(*args, **(kwargs or {}))
