"""What the families other than StyleGAN2 share. They offer its interface, so nothing else tells them apart."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from .. import ops
from ..config.shape import Size
from .config import MAX_RESOLUTION, Arithmetic, require
from .generator import NoiseSource, noise_source
from .mapping import checked


@dataclass(frozen=True, kw_only=True)
class PlainConfig:
    img_resolution: int
    img_channels: int
    c_dim: int = 0
    channel_max: int = 2048

    smallest = 8

    def __post_init__(self) -> None:
        size = self.img_resolution
        fits = self.smallest <= size <= MAX_RESOLUTION and size & (size - 1) == 0
        require(fits, f"this model needs a resolution that is a power of two from {self.smallest} up, not {size}")

    @property
    def size(self) -> Size:
        return Size.of(self.img_resolution)

    @property
    def resolutions(self) -> list[int]:
        return [2**level for level in range(2, self.img_resolution.bit_length())]


class Conv(nn.Conv2d):
    """With our second derivative, which gradient penalties need to be quick."""

    def _conv_forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        geometry: Any = self.stride, self.padding
        y = ops.conv2d(x, weight, geometry[0], geometry[1], self.groups)
        return y if bias is None else y + bias[:, None, None]


def spectral(layer: nn.Module, eps: float = 1e-12) -> Any:
    return spectral_norm(layer, eps=eps)


class LabelNorm(nn.Module):
    """Batch norm whose gain and offset are 1 + A·y and B·y, or plain batch norm if `dense` is None."""

    def __init__(self, channels: int, dense: Any = None, eps: float = 1e-5) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, eps, affine=dense is None)
        self.gain, self.offset = (dense and dense(channels) for _ in range(2))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        if self.gain is None:
            return self.norm(x)
        return self.norm(x) * (1 + self.gain(y))[:, :, None, None] + self.offset(y)[:, :, None, None]


class OutputGain(nn.Module):
    """A factor on the logits for BMC to rescale, since spectral norm undoes any rescaling of a layer.

    It starts at 1 and learns `rate` times as fast as a weight. With a rate of 0 it is not there.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate, self.weight = rate, nn.Parameter(torch.tensor(1 / rate)) if rate else None

    def forward(self, logits: Tensor) -> Tensor:
        return logits if self.weight is None else logits * (self.rate * self.weight)


def logit_of_label(logits: Tensor, c: Tensor | None, c_dim: int) -> Tensor:
    """Return each sample's own class's logit, [N, 1], from one logit per class."""
    return (logits * checked(c, c_dim, "labels")).sum(1, keepdim=True) if c_dim else logits


class PlainGenerator(nn.Module):
    """Its one row of w is z and the label side by side. Truncation scales z towards its mean, zero."""

    num_ws = 1

    def __init__(self, config: Any, arithmetic: Arithmetic) -> None:
        super().__init__()
        self.config, self.arithmetic = config, arithmetic
        self.z_dim, self.c_dim, self.w_dim = config.z_dim, config.c_dim, config.z_dim + config.c_dim
        self.img_resolution, self.img_channels = config.img_resolution, config.img_channels

    def paint(self, z: Tensor, c: Tensor, noise: NoiseSource) -> Tensor:
        raise NotImplementedError

    def mapping(
        self, z: Tensor, c: Tensor | None, truncation_psi: float | Tensor = 1, truncation_cutoff: object = None
    ) -> Tensor:
        labels = [checked(c, self.c_dim, "labels")] if self.c_dim else []
        return torch.cat([truncation_psi * checked(z, self.z_dim, "latents"), *labels], 1)[:, None]

    @ops.traceable
    def synthesis(
        self, ws: Tensor, noise_mode: str = "random", force_fp32: bool = False, rng: torch.Generator | None = None
    ) -> Tensor:
        z, c = ws[:, 0].split([self.z_dim, self.c_dim], 1)
        return self.paint(z, c, noise_source(noise_mode, ws, rng)).contiguous()

    @ops.traceable
    def forward(
        self,
        z: Tensor,
        c: Tensor | None = None,
        truncation_psi: float | Tensor = 1,
        truncation_cutoff: object = None,
        **options: Any,
    ) -> Tensor:
        return self.synthesis(self.mapping(z, c, truncation_psi), **options)


class PlainDiscriminator(nn.Module):
    output_layer: nn.Module  # scaling its parameters scales the logits

    def __init_subclass__(cls) -> None:
        cls.forward = ops.traceable(cls.forward)

    def __init__(self, config: Any, arithmetic: Arithmetic) -> None:
        super().__init__()
        self.config, self.arithmetic, self.c_dim = config, arithmetic, config.c_dim
        self.img_resolution, self.img_channels = config.img_resolution, config.img_channels
