"""Launches the CUDA kernels, forward and back, on the sizes and alignments at which one might leave its tensors."""

import itertools
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from stylegan2ada_bmc import ops

# Fewer elements than a vector, channels that are no multiple of one, and more than a block.
_SHAPES = ((1, 1, 1, 1), (2, 3, 5, 7), (1, 8, 9, 33), (3, 17, 37, 41), (2, 32, 16, 16))
_TYPES = (torch.float32, torch.float16)


def _forms(x: Tensor) -> list[Tensor]:
    misaligned = torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)
    return [x, x.contiguous(memory_format=torch.channels_last), misaligned]


def _styled_act_and_its_gradient(x: Tensor) -> Tensor:
    rows = x.new_ones(x.shape[:2], dtype=torch.float32).requires_grad_()
    terms = ops.Terms(rows, rows[0], rows[0, 0], torch.ones_like(x[:, :1]))
    ys = ops.styled_act(x, terms, [None, rows], "lrelu", clamp=256)
    return torch.autograd.grad(ys, x, ys, create_graph=True)[0]


def sweep(device: torch.device) -> int:
    """Return the number of cases. The first also runs the kernels' own start-up check."""
    ops.set_backend("native")
    square, long = torch.ones(4, 4, device=device), torch.ones(12, device=device)
    cases = 0
    for shape, dtype in itertools.product(_SHAPES, _TYPES):
        functions: list[Callable[[Tensor], Tensor]] = [
            partial(ops.bias_act, b=torch.ones(shape[1], device=device), act="lrelu", clamp=256),
            _styled_act_and_its_gradient,
            partial(ops.upfirdn2d, f=square, padding=[2, 1, 2, 1]),
            partial(ops.upfirdn2d, f=square, up=2, padding=[2, 1, 2, 1]),
            partial(ops.upfirdn2d, f=square, down=2, padding=2),
            partial(ops.upfirdn2d, f=long, up=2, padding=[-1, 12, 6, 5]),
            partial(ops.upfirdn2d, f=long, down=2, padding=6),
        ]
        for x, function in itertools.product(_forms(torch.ones(shape, dtype=dtype, device=device)), functions):
            leaf = x.detach().requires_grad_()
            y = function(leaf)
            torch.autograd.grad(y, leaf, y.detach())
            cases += 1
    torch.cuda.synchronize(device)
    return cases


if __name__ == "__main__":
    print(f"{sweep(torch.device('cuda', 0))} cases ran.")
