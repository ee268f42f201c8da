"""StyleGAN2's generator, in its `skip`, `orig` and `resnet` architectures."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .. import ops
from .config import Arithmetic, GeneratorConfig
from .constructor_arguments import Reconstructible
from .layers import HALF_POWER, Dense, Resampler, Shortcut, activate
from .mapping import StyleMapping

NOISE_MODES = ("const", "random", "none")

# Given a layer's stored noise plane, returns the noise to use in its place.
NoiseSource = Callable[[Tensor], Tensor | None]


def noise_source(mode: str, ws: Tensor, rng: torch.Generator | None) -> NoiseSource:
    if mode not in NOISE_MODES:
        raise ValueError(f"noise_mode must be one of {', '.join(NOISE_MODES)}")
    if mode == "random":
        # Given a `generator`, even None, torch.export cannot leave the batch size open.
        stream: dict[str, Any] = {} if rng is None else {"generator": rng}
        return lambda stored: torch.randn(ws.shape[0], 1, *stored.shape, device=ws.device, **stream)
    return lambda stored: stored if mode == "const" else None


class StyledConv(Resampler):
    noise_const: Tensor

    def __init__(self, config: GeneratorConfig, resolution: int, up: int = 1) -> None:
        super().__init__(config)
        self.config, self.up = config, up
        inputs, outputs = config.width(resolution // up), config.width(resolution)
        self.resolution, self.in_channels, self.out_channels = resolution, inputs, outputs
        self.affine = Dense(config.w_dim, inputs, initial_bias=1.0)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3))
        if config.use_noise:
            self.register_buffer("noise_const", torch.randn(config.size_at(resolution)[::-1]))
            self.noise_strength = nn.Parameter(torch.zeros(()))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, w: Tensor, source: NoiseSource, scale: float = 1.0) -> Tensor:
        plane = source(self.noise_const) if self.config.use_noise else None
        noise = None if plane is None else self.noise_strength * plane
        y = ops.modulated_conv(x, self.weight, self.affine(w), noise, self.resample_filter, self.up)
        return activate(y, self.bias, self.config.activation, self.config.conv_clamp, scale)


class ToImage(nn.Module):
    def __init__(self, config: GeneratorConfig, resolution: int) -> None:
        super().__init__()
        self.clamp = config.conv_clamp
        self.affine = Dense(config.w_dim, config.width(resolution), initial_bias=1.0)
        self.weight = nn.Parameter(torch.randn(config.img_channels, config.width(resolution), 1, 1))
        self.bias = nn.Parameter(torch.zeros(config.img_channels))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        y = ops.modulated_conv(x, self.weight, self.affine(w) / math.sqrt(x.shape[1]), demodulate=False)
        return activate(y, self.bias, "linear", self.clamp).float().contiguous()


class SynthesisBlock(Resampler):
    def __init__(self, config: GeneratorConfig, resolution: int) -> None:
        super().__init__(config)
        self.resolution = resolution
        self.residual = config.architecture == "resnet" and resolution > 4
        self.paints = config.architecture == "skip" or resolution == config.img_resolution
        self.num_conv = 1 if resolution == 4 else 2
        self.num_torgb = int(self.paints)
        if resolution == 4:
            self.const = nn.Parameter(torch.randn(config.width(4), *config.size_at(4)[::-1]))
        else:
            self.conv0 = StyledConv(config, resolution, up=2)
        self.conv1 = StyledConv(config, resolution)
        if self.paints:
            self.torgb = ToImage(config, resolution)
        if self.residual:
            self.skip = Shortcut(config, config.width(resolution // 2), config.width(resolution), up=2)

    def forward(
        self, x: Tensor, image: Tensor | None, ws: Sequence[Tensor], noise: NoiseSource
    ) -> tuple[Tensor, Tensor | None]:
        """`ws` is the whole network's: a block's torgb shares its row with the next block's conv0."""
        row = 2 * (self.resolution.bit_length() - 3)
        y = x if self.resolution == 4 else self.conv0(x, ws[row - 1], noise)
        y = self.conv1(y, ws[row], noise, HALF_POWER if self.residual else 1.0)
        if self.residual:
            y = y + self.skip(x)
        if self.paints:
            detail = self.torgb(y, ws[row + 1])
            image = detail if image is None else ops.enlarge(image, self.resample_filter) + detail
        return y, image


class Synthesis(nn.Module):
    b4: SynthesisBlock

    def __init__(self, config: GeneratorConfig, arithmetic: Arithmetic) -> None:
        super().__init__()
        self.config, self.arithmetic, self.num_ws = config, arithmetic, config.num_ws
        self.w_dim, self.block_resolutions = config.w_dim, config.resolutions
        self.img_resolution, self.img_channels = config.img_resolution, config.img_channels
        self.img_resolution_log2 = config.img_resolution.bit_length() - 1
        for resolution in config.resolutions:
            self.add_module(f"b{resolution}", SynthesisBlock(config, resolution))

    @ops.traceable
    def forward(
        self,
        ws: Tensor,
        noise_mode: str = "random",
        force_fp32: bool = False,
        rng: torch.Generator | None = None,
        fused_modconv: object = None,
        update_emas: object = None,
    ) -> Tensor:
        """Scripts written for NVIDIA's networks pass the last two, which do not change the images."""
        if ws.shape[1:] != (self.num_ws, self.config.w_dim):
            raise ValueError(f"this network needs ws of shape [N, {self.num_ws}, {self.config.w_dim}]")
        noise = noise_source(noise_mode, ws, rng)
        x, image, rows = self.b4.const.expand(ws.shape[0], -1, -1, -1), None, ws.float().unbind(1)
        for resolution in self.config.resolutions:
            x = self.arithmetic.prepare(x, self.config.allows_half(resolution) and not force_fp32)
            x, image = getattr(self, f"b{resolution}")(x, image, rows, noise)
        assert image is not None
        return image


class Generator(Reconstructible):
    def __init__(self, config: GeneratorConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__()
        self.config = config
        self.z_dim = config.z_dim
        self.c_dim = config.c_dim
        self.w_dim = config.w_dim
        self.num_ws = config.num_ws
        self.img_resolution, self.img_channels = config.img_resolution, config.img_channels
        self.synthesis = Synthesis(config, arithmetic)
        self.mapping = StyleMapping(config)

    @ops.traceable
    def forward(
        self,
        z: Tensor,
        c: Tensor | None = None,
        truncation_psi: float | Tensor = 1,
        truncation_cutoff: int | None = None,
        **synthesis_options: Any,
    ) -> Tensor:
        """Float32 images, NCHW, in about [-1, 1]."""
        return self.synthesis(self.mapping(z, c, truncation_psi, truncation_cutoff), **synthesis_options)
