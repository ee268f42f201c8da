"""Upstream's `bias_act` module."""

from typing import Any

from torch import Tensor

from dnnlib import EasyDict
from stylegan2ada_bmc import ops
from stylegan2ada_bmc.ops.activation import ACTIVATIONS

activation_funcs = {
    name: EasyDict(def_gain=entry.default_gain, def_alpha=entry.slope if name == "lrelu" else 0)
    for name, entry in ACTIVATIONS.items()
}


def bias_act(*args: Any, impl: str = "cuda", **kwargs: Any) -> Tensor:
    return ops.bias_act(*args, **kwargs)
