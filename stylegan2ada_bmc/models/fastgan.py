"""FastGAN's generator (Liu et al., 2021) as ProjectedGAN uses it. Below 128 pixels it just ends earlier."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config.settings import Settings
from ..config.shape import DatasetInfo
from .config import Arithmetic
from .family import Configs, shape_of
from .generator import NoiseSource
from .plain import Conv, LabelNorm, PlainConfig, PlainGenerator, spectral
from .projected import configure_discriminator

_EIGHTHS = {4: 128, 8: 64, 16: 32, 32: 16, 64: 16, 128: 8, 256: 4, 512: 2}  # of the base width, by resolution
_GATED, _GATE_DISTANCE = (64, 128, 256, 512), 16


@dataclass(frozen=True, kw_only=True)
class FastganConfig(PlainConfig):
    z_dim: int = 256
    lite: bool = False
    base_width: int = 128  # the channels at 128 pixels, which projected-gan calls ngf

    def width(self, resolution: int) -> int:
        return min(_EIGHTHS.get(resolution, 1) * self.base_width // 8, self.channel_max)


class _Round(nn.Module):
    noise_const: Tensor

    def __init__(self, config: FastganConfig, inputs: int, resolution: int) -> None:
        super().__init__()
        doubled, self.noisy = 2 * config.width(resolution), not config.lite
        self.conv = spectral(Conv(inputs, doubled, 3, padding=1, bias=False))
        self.norm = LabelNorm(
            doubled, (lambda width: spectral(nn.Linear(config.z_dim, width))) if config.c_dim else None
        )
        if self.noisy:
            self.noise_strength = nn.Parameter(torch.zeros(()))
            self.register_buffer("noise_const", torch.randn(resolution, resolution))

    def forward(self, x: Tensor, label: Tensor, noise: NoiseSource) -> Tensor:
        x = self.conv(x)
        if self.noisy and (plane := noise(self.noise_const)) is not None:
            x = x + self.noise_strength * plane
        return F.glu(self.norm(x, label), 1)


def _gate(inputs: int, outputs: int) -> nn.Module:
    squeeze, excite = spectral(Conv(inputs, outputs, 4, bias=False)), spectral(Conv(outputs, outputs, 1, bias=False))
    return nn.Sequential(nn.AdaptiveAvgPool2d(4), squeeze, nn.SiLU(), excite, nn.Sigmoid())


class FastganGenerator(PlainGenerator):
    def __init__(self, config: FastganConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__(config, arithmetic)
        self.embed = nn.Linear(config.c_dim, config.z_dim, bias=False) if config.c_dim else None
        if self.embed is not None:
            nn.init.normal_(self.embed.weight)
        start = spectral(nn.ConvTranspose2d(config.z_dim, 2 * config.width(4), 4, bias=False))
        self.start = nn.Sequential(start, nn.BatchNorm2d(2 * config.width(4)), nn.GLU(1))
        self.blocks = nn.ModuleList(
            nn.ModuleList(_Round(config, config.width(before), size) for before in (size // 2, size)[: 2 - config.lite])
            for size in config.resolutions[1:]
        )
        gated = [size for size in _GATED if size <= config.img_resolution]
        self.gates = nn.ModuleDict(
            {str(size): _gate(config.width(size // _GATE_DISTANCE), config.width(size)) for size in gated}
        )
        self.finish = spectral(Conv(config.width(config.img_resolution), config.img_channels, 3, padding=1))

    def paint(self, z: Tensor, c: Tensor, noise: NoiseSource) -> Tensor:
        label = c if self.embed is None else self.embed(c)
        z = z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt()
        x = self.arithmetic.prepare(self.start(z[:, :, None, None]), False)
        earlier = {4: x}
        for size, rounds in zip(self.config.resolutions[1:], self.blocks, strict=True):
            x = F.interpolate(x, scale_factor=2)
            for one in rounds.children():
                x = one(x, label, noise)
            if str(size) in self.gates:
                x = x * self.gates[str(size)](earlier[size // _GATE_DISTANCE])
            earlier[size] = x
        return self.finish(x)


KINDS = {"fastgan-generator": (FastganConfig, FastganGenerator)}


def configure(settings: Settings, info: DatasetInfo) -> Configs:
    G = FastganConfig(**shape_of(settings, info), lite=settings.family.endswith("lite"))
    return Configs(G, configure_discriminator(settings, info, separable=False))
