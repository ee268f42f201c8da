"""Layers with an equalised learning rate: weights start as N(0, 1) and are scaled each time they act."""

import math

import torch
from torch import Tensor, nn

from .. import ops
from ..ops.activation import ACTIVATIONS
from .config import NetworkConfig

HALF_POWER = math.sqrt(0.5)  # on each of two summed branches, it keeps the variance


class Resampler(nn.Module):
    """A module that stores the low-pass filter, as every block and convolution of upstream's does."""

    resample_filter: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.register_buffer("resample_filter", config.filter_taps())


def gain_and_clamp(activation: str, clamp: float | None, scale: float) -> tuple[float, float | None]:
    """Return those that make an activation's result `scale` times as large."""
    return scale * ACTIVATIONS[activation].default_gain, None if clamp is None else scale * clamp


def activate(x: Tensor, bias: Tensor, activation: str, clamp: float | None, scale: float = 1.0) -> Tensor:
    """scale·clip(φ(x + bias), ±clamp), in one pass."""
    gain, clamp = gain_and_clamp(activation, clamp, scale)
    return ops.bias_act(x, bias, act=activation, gain=gain, clamp=clamp)


class Dense(nn.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        activation: str = "linear",
        rate: float = 1.0,
        initial_bias: float = 0.0,
    ) -> None:
        super().__init__()
        self.activation, self.rate = activation, rate
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / rate)
        self.bias = nn.Parameter(torch.full((outputs,), initial_bias))

    def forward(self, x: Tensor) -> Tensor:
        y = torch.addmm(self.bias, x, self.weight.T, beta=self.rate, alpha=self.rate / math.sqrt(x.shape[1]))
        return y if self.activation == "linear" else ops.bias_act(y, act=self.activation)


class Shortcut(Resampler):
    """The linear 1x1 branch of a residual block."""

    def __init__(self, config: NetworkConfig, inputs: int, outputs: int, up: int = 1, down: int = 1) -> None:
        super().__init__(config)
        self.up, self.down = up, down
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        weight = ops.scaled_weight(self.weight, x, HALF_POWER / math.sqrt(x.shape[1]))
        return ops.resampling_conv(x, weight, self.resample_filter, self.up, self.down)


class Conv(Resampler):
    def __init__(
        self,
        config: NetworkConfig,
        inputs: int,
        outputs: int,
        kernel: int,
        down: int = 1,
        clamped: bool = True,
    ) -> None:
        super().__init__(config)
        self.down, self.activation, self.clamp = (
            down,
            config.activation,
            config.conv_clamp if clamped else None,
        )
        self.weight = nn.Parameter(torch.randn(outputs, inputs, kernel, kernel))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, scale: float = 1.0) -> Tensor:
        weight = ops.scaled_weight(self.weight, x, math.prod(self.weight.shape[1:]) ** -0.5)
        y = ops.resampling_conv(x, weight, self.resample_filter, down=self.down)
        return activate(y, self.bias, self.activation, self.clamp, scale)


def freeze(layer: nn.Module) -> None:
    """Turn the layer's parameters into buffers of the same names."""
    for name, parameter in list(layer.named_parameters()):
        delattr(layer, name)
        layer.register_buffer(name, parameter.detach())
