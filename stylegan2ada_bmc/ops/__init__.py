"""The operations that the networks and the augmentation are made of. All are differentiable twice."""

from .backend import bias_act, describe_backend, read_enlarged, set_backend, styled_act, upfirdn2d
from .conv import conv2d
from .styled import enlarge, modulate, reduce, resampling_conv, styled_conv, styles_for
from .styled_activation import Terms
from .tracing import traceable
from .warp import read_bilinear
from .weights import reusing_weights, scaled_weight

__all__ = [
    "Terms",
    "bias_act",
    "conv2d",
    "describe_backend",
    "enlarge",
    "modulate",
    "read_bilinear",
    "read_enlarged",
    "reduce",
    "resampling_conv",
    "reusing_weights",
    "scaled_weight",
    "set_backend",
    "styled_act",
    "styled_conv",
    "styles_for",
    "traceable",
    "upfirdn2d",
]
