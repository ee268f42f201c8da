"""DCGAN (Radford et al., 2016): strided convolutions and batch norm, except at G's output and D's input."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..config.settings import Settings
from ..config.shape import DatasetInfo
from .config import Arithmetic
from .family import Configs, shape_of
from .generator import NoiseSource
from .plain import Conv, PlainConfig, PlainDiscriminator, PlainGenerator, logit_of_label


@dataclass(frozen=True, kw_only=True)
class DcganDiscriminatorConfig(PlainConfig):
    def width(self, resolution: int) -> int:
        """128 next to the image, doubling towards 4x4."""
        return min(64 * self.img_resolution // resolution, 1024, self.channel_max)


@dataclass(frozen=True, kw_only=True)
class DcganGeneratorConfig(DcganDiscriminatorConfig):
    z_dim: int = 100


def _initialise(network: nn.Module) -> None:
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            nn.init.zeros_(parameter)
        else:
            nn.init.normal_(parameter, 1.0 if parameter.ndim == 1 else 0.0, 0.02)


class DcganGenerator(PlainGenerator):
    def __init__(self, config: DcganGeneratorConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__(config, arithmetic)
        self.embed = nn.Linear(config.c_dim, 16 * config.width(4), bias=False) if config.c_dim else None
        self.project = nn.Linear(config.z_dim, 16 * config.width(4), bias=False)
        self.body = nn.Sequential()
        for size in config.resolutions[:-1]:
            last = 2 * size == config.img_resolution
            outputs = config.img_channels if last else config.width(2 * size)
            enlarge = nn.ConvTranspose2d(config.width(size), outputs, 4, 2, 1, bias=last)
            self.body.extend([nn.BatchNorm2d(config.width(size)), nn.ReLU(), enlarge])
        _initialise(self)

    def paint(self, z: Tensor, c: Tensor, noise: NoiseSource) -> Tensor:
        x = self.project(z) if self.embed is None else self.project(z) + self.embed(c) * self.c_dim**0.5
        return torch.tanh(self.body(self.arithmetic.prepare(x.unflatten(1, (-1, 4, 4)), False)))


class DcganDiscriminator(PlainDiscriminator):
    def __init__(self, config: DcganDiscriminatorConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__(config, arithmetic)
        self.body, inputs = nn.Sequential(), config.img_channels
        for size in reversed(config.resolutions[:-1]):
            first, width = len(self.body) == 0, config.width(size)
            norm = nn.Identity() if first else nn.BatchNorm2d(width)
            self.body.extend([Conv(inputs, width, 4, 2, 1, bias=first), norm, nn.LeakyReLU(0.2)])
            inputs = width
        self.output_layer = nn.Linear(16 * inputs, config.c_dim or 1)
        _initialise(self)

    def forward(self, img: Tensor, c: Tensor | None = None) -> Tensor:
        features = self.body(self.arithmetic.prepare(img, False)).flatten(1)
        return logit_of_label(self.output_layer(features), c, self.c_dim)


KINDS = {
    "dcgan-generator": (DcganGeneratorConfig, DcganGenerator),
    "dcgan-discriminator": (DcganDiscriminatorConfig, DcganDiscriminator),
}


def configure(settings: Settings, info: DatasetInfo) -> Configs:
    shape = shape_of(settings, info)
    return Configs(DcganGeneratorConfig(**shape), DcganDiscriminatorConfig(**shape))
