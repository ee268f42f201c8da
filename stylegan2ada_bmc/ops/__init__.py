"""The operations that the networks and the augmentation are made of. All are differentiable twice."""

from .backend import bias_act, describe_backend, set_backend, upfirdn2d
from .conv import conv2d
from .styled import enlarge, modulated_conv, reduce, resampling_conv
from .tracing import traceable
from .warp import read_bilinear

__all__ = [
    "bias_act",
    "conv2d",
    "describe_backend",
    "enlarge",
    "modulated_conv",
    "read_bilinear",
    "reduce",
    "resampling_conv",
    "set_backend",
    "traceable",
    "upfirdn2d",
]
