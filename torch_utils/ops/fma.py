"""Upstream's `fma` module."""

from torch import Tensor


def fma(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return c.addcmul(a, b)
