"""StyleGAN2's discriminator, in its `resnet`, `orig` and `skip` architectures."""

import math

import torch
from torch import Tensor, nn

from .. import ops
from ..config.divisors import largest_divisor
from .config import Arithmetic, DiscriminatorConfig
from .constructor_arguments import Reconstructible
from .layers import HALF_POWER, Conv, Dense, Resampler, Shortcut, freeze
from .mapping import Mapping


def with_minibatch_std(x: Tensor, limit: int | None, planes: int) -> Tensor:
    """Append planes that show each sample how varied its group is. Groups stride through the batch."""
    members = largest_divisor(x.shape[0], limit)
    grouped = x.unflatten(0, (members, -1))
    deviation = ((grouped - grouped.mean(0)).square().mean(0) + 1e-8).sqrt()
    spread = deviation.unflatten(1, (planes, -1)).mean((2, 3, 4)).repeat(members, 1)
    return torch.cat([x, spread[:, :, None, None].expand(-1, -1, *x.shape[2:])], 1)


def _reads_image(config: DiscriminatorConfig, resolution: int) -> bool:
    return config.architecture == "skip" or resolution == config.img_resolution


class DiscriminatorBlock(Resampler):
    def __init__(self, config: DiscriminatorConfig, resolution: int) -> None:
        super().__init__(config)
        inputs, outputs = config.width(resolution), config.width(resolution // 2)
        self.residual = config.architecture == "resnet"
        # Freeze-D counts the layers in this order.
        if _reads_image(config, resolution):
            self.fromrgb = Conv(config, config.img_channels, inputs, 1)
        self.conv0 = Conv(config, inputs, inputs, 3)
        self.conv1 = Conv(config, inputs, outputs, 3, down=2)
        if self.residual:
            self.skip = Shortcut(config, inputs, outputs, down=2)

    def forward(self, x: Tensor) -> Tensor:
        if self.residual:
            return self.conv1(self.conv0(x), HALF_POWER) + self.skip(x)
        return self.conv1(self.conv0(x))


class Epilogue(nn.Module):
    def __init__(self, config: DiscriminatorConfig, outputs: int) -> None:
        super().__init__()
        self.config = config
        width = config.width(4)
        if _reads_image(config, 4):
            self.fromrgb = Conv(config, config.img_channels, width, 1, clamped=False)
        self.conv = Conv(config, width + config.mbstd_num_channels, width, 3)
        self.fc = Dense(config.size_at(4).pixels * width, width, config.activation)
        self.out = Dense(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = with_minibatch_std(x, self.config.mbstd_group_size, self.config.mbstd_num_channels)
        return self.out(self.fc(self.conv(x).flatten(1)))


class Discriminator(Reconstructible):
    def __init__(self, config: DiscriminatorConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__()
        self.config, self.arithmetic = config, arithmetic
        self.c_dim = config.c_dim
        self.img_resolution, self.img_channels = config.img_resolution, config.img_channels
        self.block_resolutions = config.resolutions[:0:-1]
        for resolution in self.block_resolutions:
            self.add_module(f"b{resolution}", DiscriminatorBlock(config, resolution))
        from_the_top = [layer for block in self.children() for layer in block.children()]
        for layer in from_the_top[: config.freeze_layers]:
            freeze(layer)
        outputs = (config.cmap_dim or config.width(4)) if config.c_dim else 1
        if config.c_dim:
            self.mapping = Mapping(config.mapping, 0, config.c_dim, outputs)
        self.b4 = Epilogue(config, outputs)

    @property
    def output_layer(self) -> nn.Module:
        """Scaling this layer's parameters scales the logits."""
        return self.b4.out

    @ops.traceable
    def forward(
        self, img: Tensor, c: Tensor | None = None, force_fp32: bool = False, update_emas: object = None
    ) -> Tensor:
        """Logits, [N, 1]. Scripts written for stylegan3 pass `update_emas`, which does nothing there either."""
        size = self.config.size
        if img.shape[1:] != (self.img_channels, size.height, size.width):
            raise ValueError(f"this network needs {self.img_channels}-channel images of {size} pixels")
        x = None
        for resolution in reversed(self.config.resolutions):
            block = getattr(self, f"b{resolution}")
            half = self.config.allows_half(resolution) and not force_fp32
            if _reads_image(self.config, resolution):
                seen = block.fromrgb(self.arithmetic.prepare(img, half))
                x = seen if x is None else seen + x
            assert x is not None
            x = block(self.arithmetic.prepare(x, half))
            if self.config.architecture == "skip" and resolution > 4:
                img = ops.reduce(img, block.resample_filter)
        assert x is not None
        if self.c_dim:
            return (x * self.mapping.project(None, c)).sum(1, keepdim=True) / math.sqrt(x.shape[1])
        return x
