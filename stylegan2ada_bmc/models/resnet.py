"""The NF paper's ResNets for CIFAR-10 (32 pixels) and CelebA (64), which have no normalisation."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config.settings import Settings
from ..config.shape import DatasetInfo
from .config import Arithmetic
from .family import Configs, shape_of
from .generator import NoiseSource
from .plain import Conv, PlainConfig, PlainDiscriminator, PlainGenerator, logit_of_label


@dataclass(frozen=True, kw_only=True)
class ResnetDiscriminatorConfig(PlainConfig):
    def width(self, resolution: int) -> int:
        """32 at the image, doubling towards 4x4."""
        return min(32 * self.img_resolution // resolution, 256, self.channel_max)


@dataclass(frozen=True, kw_only=True)
class ResnetGeneratorConfig(ResnetDiscriminatorConfig):
    z_dim: int = 256


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        hidden = min(inputs, outputs)
        self.branch = nn.Sequential(
            nn.ReLU(), Conv(inputs, hidden, 3, padding=1), nn.ReLU(), Conv(hidden, outputs, 3, padding=1)
        )
        self.shortcut = nn.Identity() if inputs == outputs else Conv(inputs, outputs, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.branch(x)


class ResnetGenerator(PlainGenerator):
    def __init__(self, config: ResnetGeneratorConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__(config, arithmetic)
        self.embed = nn.Linear(config.c_dim or 1, 256, bias=False)  # without labels, all share one
        nn.init.normal_(self.embed.weight)
        self.project = nn.Linear(config.z_dim + 256, 16 * config.width(4))
        self.body, top = nn.Sequential(), config.width(config.img_resolution)
        for size in config.resolutions[:-1]:
            self.body.extend([_Block(config.width(size), config.width(2 * size)), nn.Upsample(scale_factor=2)])
        self.body.extend([_Block(top, top), nn.ReLU(), Conv(top, config.img_channels, 3, padding=1), nn.Tanh()])

    def paint(self, z: Tensor, c: Tensor, noise: NoiseSource) -> Tensor:
        label = F.normalize(self.embed(c if self.c_dim else torch.ones_like(z[:, :1])))
        x = self.project(torch.cat([z, label], 1)).unflatten(1, (-1, 4, 4))
        return self.body(self.arithmetic.prepare(x, False))


class ResnetDiscriminator(PlainDiscriminator):
    def __init__(self, config: ResnetDiscriminatorConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__(config, arithmetic)
        top = config.width(config.img_resolution)
        self.body = nn.Sequential(Conv(config.img_channels, top, 3, padding=1), _Block(top, top))
        for size in reversed(config.resolutions[:-1]):
            self.body.extend([nn.AvgPool2d(3, 2, 1), _Block(config.width(2 * size), config.width(size))])
        self.output_layer = nn.Linear(16 * config.width(4), config.c_dim or 1)

    def forward(self, img: Tensor, c: Tensor | None = None) -> Tensor:
        features = self.body(self.arithmetic.prepare(img, False)).relu().flatten(1)
        return logit_of_label(self.output_layer(features), c, self.c_dim)


KINDS = {
    "resnet-generator": (ResnetGeneratorConfig, ResnetGenerator),
    "resnet-discriminator": (ResnetDiscriminatorConfig, ResnetDiscriminator),
}


def configure(settings: Settings, info: DatasetInfo) -> Configs:
    shape = shape_of(settings, info)
    return Configs(ResnetGeneratorConfig(**shape), ResnetDiscriminatorConfig(**shape))
