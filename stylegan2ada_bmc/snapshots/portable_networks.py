"""StyleGAN2's networks in plain PyTorch, as the pickles of stylegan2ada-bmc carry them. MIT licence.

This text runs in other people's projects, back to Python 3.7 and PyTorch 1.7, so it imports nothing else. Classes,
tensors, attributes and `forward` arguments have the names that scripts for NVIDIA's networks expect. Arguments that
only choose how those compute, such as `fused_modconv`, are taken and ignored.
"""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HALF_POWER = math.sqrt(0.5)  # on each of two summed branches, it keeps the variance
# Each function, and the gain that follows it.
ACTIVATIONS: dict[str, tuple[Any, float]] = {
    "linear": (lambda x: x, 1),
    "relu": (F.relu, math.sqrt(2)),
    "lrelu": (lambda x: F.leaky_relu(x, 0.2), math.sqrt(2)),
    "tanh": (torch.tanh, 1),
    "sigmoid": (torch.sigmoid, 1),
    "elu": (F.elu, 1),
    "selu": (F.selu, 1),
    "softplus": (F.softplus, 1),
    "swish": (F.silu, math.sqrt(2)),
}


def activate(x: Tensor, activation: str, clamp: float | None = None) -> Tensor:
    function, gain = ACTIVATIONS[activation]
    x = function(x) * gain
    return x if clamp is None else x.clamp(-clamp, clamp)


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.to(x.dtype)[..., None, None]


def blur(x: Tensor, taps: Tensor, extra: int, stride: int = 1) -> Tensor:
    """Filter each channel, padded so that at a stride of 1 each side grows by `extra`."""
    total = taps.shape[-1] - 1 + extra
    kernels = taps.to(x.dtype).flip(0, 1).repeat(x.shape[1], 1, 1, 1)
    return F.conv2d(F.pad(x, [(total + 1) // 2, total // 2] * 2), kernels, stride=stride, groups=int(x.shape[1]))


def enlarge(x: Tensor, taps: Tensor) -> Tensor:
    spread = F.pad(x[:, :, :, None, :, None], [0, 1, 0, 0, 0, 1]).flatten(4).flatten(2, 3)
    return blur(spread, 4 * taps, 0)


def reduce(x: Tensor, taps: Tensor) -> Tensor:
    return blur(x, taps, -1, stride=2)


def convolve(x: Tensor, weight: Tensor, taps: Tensor, up: int = 1, down: int = 1) -> Tensor:
    """A 1x1 or 3x3 convolution that keeps the size, doubles it or halves it."""
    weight, pointwise = weight.to(x.dtype), weight.shape[-1] == 1
    if up == 2 and pointwise:
        return enlarge(F.conv2d(x, weight), taps)
    if up == 2:
        fine = F.conv_transpose2d(x, weight.transpose(0, 1), stride=2)
        return blur(fine, 4 * taps, 0)[:, :, 1:, 1:]
    if down == 2 and pointwise:
        return F.conv2d(reduce(x, taps), weight)
    if down == 2:
        return F.conv2d(blur(x, taps, 1), weight, stride=2)
    return F.conv2d(x, weight, padding=0 if pointwise else 1)


def working_type(x: Tensor, allow_half: bool) -> torch.dtype:
    return torch.float16 if allow_half and x.is_cuda else torch.float32


def unit_mean_square(x: Tensor) -> Tensor:
    return x / (x.square().mean(1, keepdim=True) + 1e-8).sqrt()


class Layout:
    """The widths, sizes and options that all blocks of a network share. It is used only while they are built."""

    def __init__(
        self,
        img_resolution: int,
        img_channels: int,
        architecture: str,
        channel_base: int = 32768,
        channel_max: int = 512,
        num_fp16_res: int = 0,
        conv_clamp: float | None = None,
        activation: str = "lrelu",
        resample_filter: Any = (1, 3, 3, 1),
        start_grid: Any = (4, 4),
        use_noise: bool = True,
        fp16_channels_last: object = None,
        fused_modconv_default: object = None,
    ) -> None:
        self.img_resolution, self.img_channels, self.architecture = img_resolution, img_channels, architecture
        self.num_fp16_res, self.conv_clamp = num_fp16_res, conv_clamp
        self.activation, self.resample_filter, self.use_noise = activation, resample_filter, use_noise
        self.resolutions = [2**level for level in range(2, img_resolution.bit_length())]
        self.widths = {side: min(channel_base // side, channel_max) for side in self.resolutions}
        self.planes = {side: (start_grid[1] * side // 4, start_grid[0] * side // 4) for side in self.resolutions}

    def taps(self) -> Tensor:
        line = torch.tensor(self.resample_filter, dtype=torch.float32) / sum(self.resample_filter)
        return line[:, None] * line

    def allows_half(self, resolution: int) -> bool:
        return resolution > max(4, self.img_resolution >> self.num_fp16_res)

    def meets_image(self, resolution: int) -> bool:
        return self.architecture == "skip" or resolution == self.img_resolution


class Part(nn.Module):
    resample_filter: Tensor

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The file holds only our attributes. A module's others are those of the PyTorch that loads it."""
        nn.Module.__init__(self)
        self.__dict__.update(state)


class FullyConnectedLayer(Part):
    def __init__(self, inputs: int, outputs: int, activation: str = "linear", rate: float = 1, bias: float = 0) -> None:
        super().__init__()
        self.in_features, self.out_features, self.activation = inputs, outputs, activation
        self.weight_gain, self.bias_gain = rate / math.sqrt(inputs), rate
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / rate)
        self.bias = nn.Parameter(torch.full((outputs,), float(bias)))

    def forward(self, x: Tensor) -> Tensor:
        return activate(F.linear(x, self.weight * self.weight_gain, self.bias * self.bias_gain), self.activation)


class Conv2dLayer(Part):
    def __init__(
        self,
        taps: Tensor,
        inputs: int,
        outputs: int,
        kernel: int,
        activation: str | None = None,
        clamp: float | None = None,
        up: int = 1,
        down: int = 1,
    ) -> None:
        """Without an activation it is a shortcut, which has no bias."""
        super().__init__()
        self.in_channels, self.out_channels, self.up, self.down = inputs, outputs, up, down
        self.activation, self.conv_clamp = activation or "linear", clamp
        self.weight_gain = 1 / math.sqrt(inputs * kernel**2)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, kernel, kernel))
        self.bias = nn.Parameter(torch.zeros(outputs)) if activation else None
        self.register_buffer("resample_filter", taps)

    def forward(self, x: Tensor, gain: float = 1) -> Tensor:
        x = convolve(x, self.weight * self.weight_gain, self.resample_filter, self.up, self.down)
        if self.bias is not None:
            x = x + per_channel(self.bias, x)
        return activate(x, self.activation, self.conv_clamp) * gain


class MappingNetwork(Part):
    w_avg: Tensor

    def __init__(
        self,
        z_dim: int,
        c_dim: int,
        w_dim: int,
        num_ws: int | None,
        num_layers: int = 8,
        embed_features: int | None = None,
        layer_features: int | None = None,
        activation: str = "lrelu",
        lr_multiplier: float = 0.01,
        w_avg_beta: float = 0.995,
    ) -> None:
        """With no latent and no `num_ws`, this is how a discriminator embeds its label."""
        super().__init__()
        self.z_dim, self.c_dim, self.w_dim = z_dim, c_dim, w_dim
        self.num_ws, self.num_layers, self.w_avg_beta = num_ws, num_layers, w_avg_beta
        width = z_dim
        if c_dim:
            self.embed = FullyConnectedLayer(c_dim, embed_features or w_dim)
            width += self.embed.out_features
        for index in range(num_layers):
            outputs = w_dim if index == num_layers - 1 else layer_features or w_dim
            self.add_module(f"fc{index}", FullyConnectedLayer(width, outputs, activation, lr_multiplier))
            width = outputs
        if num_ws:
            self.register_buffer("w_avg", torch.zeros(w_dim))

    def forward(
        self,
        z: Any,
        c: Any,
        truncation_psi: float = 1,
        truncation_cutoff: int | None = None,
        skip_w_avg_update: bool = False,
        update_emas: bool = True,
    ) -> Tensor:
        parts = [z.float()] if self.z_dim else []
        if self.c_dim:
            if c is None:
                raise ValueError(f"this network needs labels of shape [N, {self.c_dim}]")
            parts.append(self.embed(c.float()))
        w = torch.cat([unit_mean_square(part) for part in parts], 1)
        for index in range(self.num_layers):
            w = getattr(self, f"fc{index}")(w)
        if not self.num_ws:
            return w
        if self.training and update_emas and not skip_w_avg_update:
            self.w_avg.lerp_(w.detach().mean(0), 1 - self.w_avg_beta)
        ws = w[:, None].repeat(1, self.num_ws, 1)
        if truncation_psi == 1:
            return ws
        truncated = self.w_avg + truncation_psi * (ws - self.w_avg)
        if truncation_cutoff is None:
            return truncated
        return torch.cat([truncated[:, :truncation_cutoff], ws[:, truncation_cutoff:]], 1)


class SynthesisLayer(Part):
    noise_const: Tensor

    def __init__(self, options: dict[str, Any], w_dim: int, resolution: int, up: int = 1) -> None:
        super().__init__()
        layout = Layout(**options)
        self.w_dim, self.resolution, self.up = w_dim, resolution, up
        self.in_channels, self.out_channels = layout.widths[resolution // up], layout.widths[resolution]
        self.activation, self.conv_clamp, self.use_noise = layout.activation, layout.conv_clamp, layout.use_noise
        self.affine = FullyConnectedLayer(w_dim, self.in_channels, bias=1)
        self.weight = nn.Parameter(torch.randn(self.out_channels, self.in_channels, 3, 3))
        self.register_buffer("resample_filter", layout.taps())
        if self.use_noise:
            self.register_buffer("noise_const", torch.randn(layout.planes[resolution]))
            self.noise_strength = nn.Parameter(torch.zeros(()))
        self.bias = nn.Parameter(torch.zeros(self.out_channels))

    def forward(
        self, x: Tensor, w: Tensor, noise_mode: str = "random", fused_modconv: object = None, gain: float = 1
    ) -> Tensor:
        if noise_mode not in ("const", "random", "none"):
            raise ValueError("noise_mode must be one of const, random, none")
        weight: Tensor = self.weight
        styles = self.affine(w)
        if x.dtype == torch.float16:
            # Demodulation undoes both scalings; they only keep the sums within float16's range.
            weight = weight / (weight.abs().amax((1, 2, 3), keepdim=True) * math.sqrt(weight[0].numel()))
            styles = styles / styles.abs().amax(1, keepdim=True)
        variance = styles.square() @ weight.square().sum((2, 3)).T
        x = convolve(x * per_channel(styles, x), weight, self.resample_filter, self.up)
        x = x * per_channel((variance + 1e-8).rsqrt(), x)
        if self.use_noise and noise_mode != "none":
            plane = self.noise_const
            if noise_mode == "random":
                plane = torch.randn(x.shape[0], 1, *x.shape[2:], device=x.device)
            x = x + (self.noise_strength * plane).to(x.dtype)
        return activate(x + per_channel(self.bias, x), self.activation, self.conv_clamp) * gain


class ToRGBLayer(Part):
    def __init__(self, inputs: int, outputs: int, w_dim: int, clamp: float | None) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.w_dim = inputs, outputs, w_dim
        self.conv_clamp, self.weight_gain = clamp, 1 / math.sqrt(inputs)
        self.affine = FullyConnectedLayer(w_dim, inputs, bias=1)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 1, 1))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, w: Tensor, fused_modconv: object = None) -> Tensor:
        x = F.conv2d(x * per_channel(self.affine(w) * self.weight_gain, x), self.weight.to(x.dtype))
        return activate(x + per_channel(self.bias, x), "linear", self.conv_clamp)


class SynthesisBlock(Part):
    def __init__(self, options: dict[str, Any], w_dim: int, resolution: int) -> None:
        super().__init__()
        layout = Layout(**options)
        self.w_dim, self.resolution, self.img_channels = w_dim, resolution, layout.img_channels
        self.architecture, self.use_fp16 = layout.architecture, layout.allows_half(resolution)
        self.in_channels, outputs = layout.widths.get(resolution // 2, 0), layout.widths[resolution]
        self.is_last = resolution == layout.img_resolution
        self.num_conv, self.num_torgb = 2 if self.in_channels else 1, int(layout.meets_image(resolution))
        self.register_buffer("resample_filter", layout.taps())
        if self.in_channels:
            self.conv0 = SynthesisLayer(options, w_dim, resolution, up=2)
        else:
            self.const = nn.Parameter(torch.randn(outputs, *layout.planes[4]))
        self.conv1 = SynthesisLayer(options, w_dim, resolution)
        if self.num_torgb:
            self.torgb = ToRGBLayer(outputs, layout.img_channels, w_dim, layout.conv_clamp)
        if self.in_channels and self.architecture == "resnet":
            self.skip = Conv2dLayer(layout.taps(), self.in_channels, outputs, 1, up=2)

    def forward(
        self,
        x: Any,
        img: Tensor | None,
        ws: Tensor,
        force_fp32: bool = False,
        fused_modconv: object = None,
        update_emas: object = None,
        noise_mode: str = "random",
    ) -> tuple[Tensor, Tensor | None]:
        """`ws` has a row for each convolution, and then one for torgb."""
        dtype = working_type(ws, self.use_fp16 and not force_fp32)
        if not self.in_channels:
            y = self.conv1(self.const.to(dtype).expand(ws.shape[0], -1, -1, -1), ws[:, 0], noise_mode)
        else:
            x = x.to(dtype)
            y = self.conv0(x, ws[:, 0], noise_mode)
            if self.architecture == "resnet":
                y = self.conv1(y, ws[:, 1], noise_mode, gain=HALF_POWER) + self.skip(x, HALF_POWER)
            else:
                y = self.conv1(y, ws[:, 1], noise_mode)
        if self.num_torgb:
            detail = self.torgb(y, ws[:, self.num_conv]).float()
            img = detail if img is None else enlarge(img, self.resample_filter) + detail
        return y, img


class SynthesisNetwork(Part):
    def __init__(self, w_dim: int, **options: Any) -> None:
        super().__init__()
        options.setdefault("architecture", "skip")
        layout = Layout(**options)
        self.w_dim, self.num_ws, self.num_fp16_res = w_dim, 2 * len(layout.resolutions), layout.num_fp16_res
        self.img_resolution, self.img_channels = layout.img_resolution, layout.img_channels
        self.img_resolution_log2, self.block_resolutions = len(layout.resolutions) + 1, layout.resolutions
        for resolution in layout.resolutions:
            self.add_module(f"b{resolution}", SynthesisBlock(options, w_dim, resolution))

    def forward(self, ws: Tensor, **block_kwargs: Any) -> Any:
        if ws.shape[1:] != (self.num_ws, self.w_dim):
            raise ValueError(f"this network needs ws of shape [N, {self.num_ws}, {self.w_dim}]")
        x, img, row = None, None, 0
        for resolution in self.block_resolutions:
            block = getattr(self, f"b{resolution}")
            x, img = block(x, img, ws[:, row : row + block.num_conv + block.num_torgb].float(), **block_kwargs)
            row += block.num_conv  # torgb shares its row with the next block
        return img


class Generator(Part):
    """`img_resolution` is the name of the last block. It is the pictures' side only if the start grid is 4 x 4."""

    def __init__(
        self,
        z_dim: int,
        c_dim: int,
        w_dim: int,
        img_resolution: int,
        img_channels: int,
        mapping_kwargs: dict[str, Any] | None = None,
        synthesis_kwargs: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        options.update(synthesis_kwargs or {}, img_resolution=img_resolution, img_channels=img_channels)
        self.synthesis = SynthesisNetwork(w_dim, **options)
        self.mapping = MappingNetwork(z_dim, c_dim, w_dim, self.synthesis.num_ws, **(mapping_kwargs or {}))
        self.z_dim, self.c_dim, self.w_dim, self.num_ws = z_dim, c_dim, w_dim, self.synthesis.num_ws
        self.img_resolution, self.img_channels = img_resolution, img_channels

    def forward(
        self,
        z: Tensor,
        c: Tensor | None = None,
        truncation_psi: float = 1,
        truncation_cutoff: int | None = None,
        update_emas: bool = True,
        **synthesis_kwargs: Any,
    ) -> Tensor:
        ws = self.mapping(z, c, truncation_psi, truncation_cutoff, update_emas=update_emas)
        return self.synthesis(ws, **synthesis_kwargs)


class DiscriminatorBlock(Part):
    def __init__(self, options: dict[str, Any], resolution: int) -> None:
        super().__init__()
        layout = Layout(**options)
        self.resolution, self.img_channels = resolution, layout.img_channels
        self.architecture, self.use_fp16 = layout.architecture, layout.allows_half(resolution)
        width, outputs = layout.widths[resolution], layout.widths[resolution // 2]
        ending = layout.activation, layout.conv_clamp
        self.register_buffer("resample_filter", layout.taps())
        if layout.meets_image(resolution):
            self.fromrgb = Conv2dLayer(layout.taps(), layout.img_channels, width, 1, *ending)
        self.conv0 = Conv2dLayer(layout.taps(), width, width, 3, *ending)
        self.conv1 = Conv2dLayer(layout.taps(), width, outputs, 3, *ending, down=2)
        if self.architecture == "resnet":
            self.skip = Conv2dLayer(layout.taps(), width, outputs, 1, down=2)

    def forward(self, x: Any, img: Any, force_fp32: bool = False) -> tuple[Tensor, Tensor | None]:
        dtype = working_type(self.resample_filter, self.use_fp16 and not force_fp32)
        if hasattr(self, "fromrgb"):
            seen = self.fromrgb(img.to(dtype))
            x = seen if x is None else seen + x
        x = x.to(dtype)
        img = reduce(img, self.resample_filter) if self.architecture == "skip" else None
        if self.architecture == "resnet":
            return self.conv1(self.conv0(x), HALF_POWER) + self.skip(x, HALF_POWER), img
        return self.conv1(self.conv0(x)), img


class MinibatchStdLayer(Part):
    def __init__(self, group_size: int | None, num_channels: int) -> None:
        super().__init__()
        self.group_size, self.num_channels = group_size, num_channels

    def forward(self, x: Tensor) -> Tensor:
        """Append planes that show each sample how varied its group is. Groups stride through the batch."""
        count = x.shape[0]
        members = max(size for size in range(1, (self.group_size or count) + 1) if count % size == 0)
        grouped = x.reshape(members, count // members, self.num_channels, -1)
        deviation = ((grouped - grouped.mean(0)).square().mean(0) + 1e-8).sqrt()
        spread = deviation.mean(2).repeat(members, 1)
        return torch.cat([x, per_channel(spread, x).expand(-1, -1, *x.shape[2:])], 1)


class DiscriminatorEpilogue(Part):
    def __init__(
        self, options: dict[str, Any], cmap_dim: int, mbstd_group_size: int | None = 4, mbstd_num_channels: int = 1
    ) -> None:
        super().__init__()
        layout = Layout(**options)
        self.resolution, self.cmap_dim, self.architecture = 4, cmap_dim, layout.architecture
        self.in_channels = width = layout.widths[4]
        if layout.meets_image(4):
            self.fromrgb = Conv2dLayer(layout.taps(), layout.img_channels, width, 1, layout.activation)
        self.mbstd = MinibatchStdLayer(mbstd_group_size, mbstd_num_channels)
        inputs = width + mbstd_num_channels
        self.conv = Conv2dLayer(layout.taps(), inputs, width, 3, layout.activation, layout.conv_clamp)
        rows, columns = layout.planes[4]
        self.fc = FullyConnectedLayer(rows * columns * width, width, layout.activation)
        self.out = FullyConnectedLayer(width, cmap_dim or 1)

    def forward(self, x: Any, img: Any, cmap: Tensor | None, force_fp32: bool = False) -> Tensor:
        if hasattr(self, "fromrgb"):
            seen = self.fromrgb(img.float())
            x = seen if x is None else seen + x
        x = self.mbstd(x.float()) if self.mbstd.num_channels else x.float()
        logits = self.out(self.fc(self.conv(x).flatten(1)))
        return logits if cmap is None else (logits * cmap).sum(1, keepdim=True) / math.sqrt(self.cmap_dim)


class Discriminator(Part):
    def __init__(
        self,
        c_dim: int,
        img_resolution: int,
        img_channels: int,
        architecture: str = "resnet",
        cmap_dim: int | None = None,
        block_kwargs: dict[str, Any] | None = None,
        mapping_kwargs: dict[str, Any] | None = None,
        epilogue_kwargs: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        options.update(img_resolution=img_resolution, img_channels=img_channels, architecture=architecture)
        block_options, epilogue = dict(options, **(block_kwargs or {})), dict(epilogue_kwargs or {})
        frozen = block_options.pop("freeze_layers", 0)
        layout = Layout(**block_options)
        self.c_dim, self.img_resolution, self.img_channels = c_dim, img_resolution, img_channels
        self.img_resolution_log2, self.block_resolutions = len(layout.resolutions) + 1, layout.resolutions[:0:-1]
        for resolution in self.block_resolutions:
            self.add_module(f"b{resolution}", DiscriminatorBlock(block_options, resolution))
        for layer in [layer for block in self.children() for layer in block.children()][:frozen]:
            for name, parameter in list(layer.named_parameters()):
                delattr(layer, name)
                layer.register_buffer(name, parameter.detach())
        cmap_dim = (cmap_dim or layout.widths[4]) if c_dim else 0
        if c_dim:
            self.mapping = MappingNetwork(0, c_dim, cmap_dim, None, **(mapping_kwargs or {}))
        epilogue_options = dict(block_options, activation=epilogue.pop("activation", "lrelu"))
        self.b4 = DiscriminatorEpilogue(epilogue_options, cmap_dim, **epilogue)

    def forward(self, img: Tensor, c: Tensor | None = None, update_emas: object = None, **block_kwargs: Any) -> Tensor:
        x = None
        for resolution in self.block_resolutions:
            x, img = getattr(self, f"b{resolution}")(x, img, **block_kwargs)
        return self.b4(x, img, self.mapping(None, c) if self.c_dim else None)


class NoDiscriminator(Part):
    """Stands under `D` in a file that has none, since NVIDIA's loader insists on a module there."""

    def __init__(self, **options: Any) -> None:
        super().__init__()

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        raise RuntimeError("this file has a generator and no discriminator")
