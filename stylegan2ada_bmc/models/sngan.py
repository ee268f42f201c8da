"""SN-GAN's ResNets (Miyato et al., 2018), with conditional batch norm and a projection if there are labels."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from ..config.settings import Settings
from ..config.shape import DatasetInfo
from .config import Arithmetic
from .family import Configs, output_gain_rate, shape_of
from .generator import NoiseSource
from .mapping import checked
from .plain import Conv, LabelNorm, OutputGain, PlainConfig, PlainDiscriminator, PlainGenerator, spectral

_NORM_EPSILON, _SPECTRAL_EPSILON = 1e-4, 1e-6


@dataclass(frozen=True, kw_only=True)
class SnganGeneratorConfig(PlainConfig):
    z_dim: int = 128


@dataclass(frozen=True, kw_only=True)
class SnganDiscriminatorConfig(PlainConfig):
    output_gain_rate: float = 0.0


def _orthogonal(layer: Any) -> Any:
    nn.init.orthogonal_(layer.weight)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def _conv(inputs: int, outputs: int, kernel: int = 3) -> nn.Module:
    return _orthogonal(Conv(inputs, outputs, kernel, padding=kernel // 2))


class _UpBlock(nn.Module):
    def __init__(self, width: int, c_dim: int) -> None:
        super().__init__()
        dense = (lambda outputs: _orthogonal(nn.Linear(c_dim, outputs, bias=False))) if c_dim else None
        self.norm0, self.norm1 = (LabelNorm(width, dense, _NORM_EPSILON) for _ in range(2))
        self.conv0, self.conv1, self.shortcut = (_conv(width, width, kernel) for kernel in (3, 3, 1))

    def forward(self, x: Tensor, c: Tensor) -> Tensor:
        y = self.conv0(F.interpolate(self.norm0(x, c).relu(), scale_factor=2))
        return self.conv1(self.norm1(y, c).relu()) + F.interpolate(self.shortcut(x), scale_factor=2)


class SnganGenerator(PlainGenerator):
    def __init__(self, config: SnganGeneratorConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__(config, arithmetic)
        width = min(256, config.channel_max)
        self.project = _orthogonal(nn.Linear(config.z_dim, 16 * width))
        self.blocks = nn.ModuleList(_UpBlock(width, config.c_dim) for _ in config.resolutions[1:])
        self.finish = nn.Sequential(
            nn.BatchNorm2d(width, _NORM_EPSILON), nn.ReLU(), _conv(width, config.img_channels), nn.Tanh()
        )

    def paint(self, z: Tensor, c: Tensor, noise: NoiseSource) -> Tensor:
        x = self.arithmetic.prepare(self.project(z).unflatten(1, (-1, 4, 4)), False)
        for block in self.blocks:
            x = block(x, c)
        return self.finish(x)


_normalised = partial(spectral, eps=_SPECTRAL_EPSILON)


class _DownBlock(nn.Module):
    def __init__(self, inputs: int, width: int, first: bool, pools: bool) -> None:
        super().__init__()
        pool = [nn.AvgPool2d(2)] * pools
        convolutions = _normalised(_conv(inputs, width)), nn.ReLU(), _normalised(_conv(width, width))
        self.branch = nn.Sequential(*[nn.ReLU()] * (not first), *convolutions, *pool)
        self.shortcut = nn.Sequential(*pool, _normalised(_conv(inputs, width, 1))) if pools else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.shortcut(x)


class SnganDiscriminator(PlainDiscriminator):
    def __init__(self, config: SnganDiscriminatorConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__(config, arithmetic)
        width = min(128, config.channel_max)
        pooling = [True] * max(1, len(config.resolutions) - 2) + [False] * 2  # down to 8x8
        self.body = nn.Sequential(
            *(
                _DownBlock(width if index else config.img_channels, width, index == 0, pools)
                for index, pools in enumerate(pooling)
            )
        )
        self.out = _normalised(_orthogonal(nn.Linear(width, 1)))
        self.embed = _normalised(_orthogonal(nn.Linear(config.c_dim, width, bias=False))) if config.c_dim else None
        self.output_layer = OutputGain(config.output_gain_rate)

    def forward(self, img: Tensor, c: Tensor | None = None) -> Tensor:
        features = self.body(self.arithmetic.prepare(img, False)).relu().sum((2, 3))
        logits = self.out(features)
        if self.embed is not None:
            logits = logits + (self.embed(checked(c, self.c_dim, "labels")) * features).sum(1, keepdim=True)
        return self.output_layer(logits)


KINDS = {
    "sngan-generator": (SnganGeneratorConfig, SnganGenerator),
    "sngan-discriminator": (SnganDiscriminatorConfig, SnganDiscriminator),
}


def configure(settings: Settings, info: DatasetInfo) -> Configs:
    shape = shape_of(settings, info)
    return Configs(
        SnganGeneratorConfig(**shape), SnganDiscriminatorConfig(**shape, output_gain_rate=output_gain_rate(settings))
    )
