"""Float32 3x3 convolution as F(4x4, 3x3) of Lavin and Gray (2016), in a quarter of the multiplications.

On Hopper cards cuDNN has this method only for the weights' gradient. docs/kernels.md has the measurements.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from .library import layout_of

_SIDE, _SEEN = 4, 6  # of a tile of outputs, and of the inputs that it reads
# The polynomials are evaluated at these and at infinity. Whole numbers would double the rounding error.
_POINTS = (0, 0.625, -0.625, 1.5, -1.5)
_HOPPER = 9
# Narrower layers were not timed. With fewer tiles the gain fades, and with more the transforms take over a gigabyte.
_FEWEST_CHANNELS = 512
_TILE_COUNTS = range(64, 4097)


def is_faster(x: Tensor, weight: Tensor) -> bool:
    """Return whether `convolve` beats cuDNN on these. TF32 beats both, and the transforms would magnify its error."""
    if not x.is_cuda or x.dtype != torch.float32 or weight.shape[2:] != (3, 3):
        return False
    count, _, height, width = x.shape
    if height % _SIDE or width % _SIDE or count * height * width // _SIDE**2 not in _TILE_COUNTS:
        return False
    if min(weight.shape[:2]) < _FEWEST_CHANNELS or torch.is_autocast_enabled("cuda"):
        return False
    backends: Any = torch.backends
    if "tf32" in (backends.cudnn.conv.fp32_precision, backends.cuda.matmul.fp32_precision):
        return False
    return torch.cuda.get_device_capability(x.device)[0] == _HOPPER


def _evaluation(coefficients: int) -> Tensor:
    """From a polynomial's coefficients to its values at the points. At infinity that is the highest coefficient."""
    rows = [[point**power for power in range(coefficients)] for point in _POINTS]
    return torch.tensor([*rows, [0] * (coefficients - 1) + [1]], dtype=torch.float64, device="cpu")


@functools.cache
def _transforms(device: torch.device) -> tuple[Tensor, ...]:
    """Of inputs, weights and outputs, along both axes. A correlation is the transpose of a product of polynomials."""
    along_one = _evaluation(_SEEN).inverse().T, _evaluation(3), _evaluation(_SIDE).T
    return tuple(torch.kron(*[matrix.contiguous()] * 2).float().to(device) for matrix in along_one)


def convolve(x: Tensor, weight: Tensor) -> Tensor:
    """As torch's conv2d with a padding of 1, for sides that are multiples of 4."""
    of_inputs, of_weights, of_outputs = _transforms(x.device)
    (count, inputs, height, width), outputs = x.shape, len(weight)
    padded = torch.nn.functional.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
    tiles = padded.unfold(1, _SEEN, _SIDE).unfold(2, _SEEN, _SIDE).permute(4, 5, 0, 1, 2, 3)
    values = (of_inputs @ tiles.reshape(_SEEN**2, -1)).view(_SEEN**2, -1, inputs)
    factors = (of_weights @ weight.reshape(-1, 9).T).view(_SEEN**2, outputs, inputs)
    by_place = of_outputs @ torch.bmm(values, factors.mT).flatten(1)
    y = torch.empty(count, outputs, height, width, dtype=x.dtype, device=x.device, memory_format=layout_of(x))
    places = y.unflatten(3, (-1, _SIDE)).unflatten(2, (-1, _SIDE)).permute(3, 5, 0, 2, 4, 1)
    places.copy_(by_place.view(places.shape))
    return y
