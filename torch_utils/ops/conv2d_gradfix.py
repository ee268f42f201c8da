"""Upstream's `conv2d_gradfix` module. It too is PyTorch's own convolution, on any release after 1.9."""

from contextlib import nullcontext as no_weight_gradients

from torch.nn.functional import conv2d, conv_transpose2d

__all__ = ["conv2d", "conv_transpose2d", "enabled", "no_weight_gradients"]

enabled = False  # scripts set this
