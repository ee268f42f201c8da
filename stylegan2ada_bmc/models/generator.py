"""StyleGAN2's generator, in its `skip`, `orig` and `resnet` architectures."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .. import ops
from .config import Arithmetic, GeneratorConfig
from .constructor_arguments import Reconstructible
from .layers import HALF_POWER, Dense, Resampler, Shortcut, activate, gain_and_clamp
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
        styles = self.styles(w, x.dtype)
        return self.convolve(ops.modulate(x, styles), styles, source, [None], scale)[0]

    def styles(self, w: Tensor, dtype: torch.dtype) -> Tensor:
        return ops.styles_for(self.affine(w), dtype)

    def convolve(
        self,
        modulated: Tensor,
        styles: Tensor,
        source: NoiseSource,
        next_styles: Sequence[Tensor | None],
        scale: float = 1.0,
    ) -> tuple[Tensor, ...]:
        """Return the layer's result once for each of `next_styles`, modulated by it."""
        config = self.config
        noise = source(self.noise_const) if config.use_noise else None
        y, demodulation = ops.styled_conv(modulated, self.weight, styles, self.resample_filter, self.up)
        terms = ops.Terms(demodulation, self.bias, None if noise is None else self.noise_strength, noise)
        gain, clamp = gain_and_clamp(config.activation, config.conv_clamp, scale)
        return ops.styled_act(y, terms, next_styles, config.activation, gain, clamp)


class ToImage(nn.Module):
    def __init__(self, config: GeneratorConfig, resolution: int) -> None:
        super().__init__()
        self.clamp = config.conv_clamp
        self.affine = Dense(config.w_dim, config.width(resolution), initial_bias=1.0)
        self.weight = nn.Parameter(torch.randn(config.img_channels, config.width(resolution), 1, 1))
        self.bias = nn.Parameter(torch.zeros(config.img_channels))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return self.convolve(ops.modulate(x, self.styles(w)))

    def styles(self, w: Tensor) -> Tensor:
        return self.affine(w) / math.sqrt(self.weight.shape[1])

    def convolve(self, modulated: Tensor) -> Tensor:
        y = activate(ops.conv2d(modulated, ops.scaled_weight(self.weight, modulated)), self.bias, "linear", self.clamp)
        return y.to(torch.float32, memory_format=torch.contiguous_format).contiguous()


def _is_as_built(layer: nn.Module) -> bool:
    """Return False if a caller has hooked, patched or replaced the layer, and so expects it to be called."""
    if type(layer) not in (StyledConv, ToImage) or "forward" in vars(layer):
        return False
    return not (layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or layer._backward_pre_hooks)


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
        if self.residual or not all(_is_as_built(layer) for layer in self.children()):
            y, detail = self._layer_by_layer(x, ws, row, noise)
        else:
            y, detail = self._fused(x, ws, row, noise)
        if detail is not None:
            image = detail if image is None else ops.enlarge(image, self.resample_filter) + detail
        return y, image

    def _layer_by_layer(
        self, x: Tensor, ws: Sequence[Tensor], row: int, noise: NoiseSource
    ) -> tuple[Tensor, Tensor | None]:
        y = x if self.resolution == 4 else self.conv0(x, ws[row - 1], noise)
        y = self.conv1(y, ws[row], noise, HALF_POWER if self.residual else 1.0)
        if self.residual:
            y = y + self.skip(x)
        return y, self.torgb(y, ws[row + 1]) if self.paints else None

    def _fused(self, x: Tensor, ws: Sequence[Tensor], row: int, noise: NoiseSource) -> tuple[Tensor, Tensor | None]:
        """The same, but each layer's activation also modulates for the next, which spares a pass and a saved copy."""
        styles = self.conv1.styles(ws[row], x.dtype)
        if self.resolution == 4:
            x = ops.modulate(x, styles)
        else:
            first = self.conv0.styles(ws[row - 1], x.dtype)
            (x,) = self.conv0.convolve(ops.modulate(x, first), first, noise, [styles])
        if not self.paints:
            return self.conv1.convolve(x, styles, noise, [None])[0], None
        y, for_image = self.conv1.convolve(x, styles, noise, [None, self.torgb.styles(ws[row + 1])])
        return y, self.torgb.convolve(for_image)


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
