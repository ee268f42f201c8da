"""ProjectedGAN's discriminator (Sauer et al., 2021): four small ones on randomly mixed, frozen features."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config.settings import Settings
from ..config.shape import DatasetInfo
from . import stylegan2
from .backbone import find_backbone
from .config import Arithmetic, require
from .family import Configs, output_gain_rate, shape_of
from .layers import freeze
from .mapping import checked
from .plain import Conv, OutputGain, PlainConfig, PlainDiscriminator, spectral

_MIXED_WIDTHS = (64, 128, 256, 512)
_LABEL_WIDTH, _PROJECTION_WIDTH = 128, 64


@dataclass(frozen=True, kw_only=True)
class ProjectedConfig(PlainConfig):
    backbone: str
    feature_channels: tuple[int, ...]  # of the backbone's maps at strides 4, 8, 16 and 32
    backbone_size: int = 224  # smaller images are enlarged to this
    separable: bool = False
    output_gain_rate: float = 0.0

    smallest = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.backbone_size >= 128 and self.backbone_size % 32 == 0,
            "the backbone's size must be a multiple of 32 from 128 up",
        )

    @property
    def widths(self) -> list[int]:
        return [min(width, self.channel_max) for width in _MIXED_WIDTHS]


def _halving(inputs: int, outputs: int, separable: bool) -> list[nn.Module]:
    finish = [nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2)]
    if not separable:
        return [spectral(Conv(inputs, outputs, 4, 2, 1)), *finish]
    depthwise = spectral(Conv(inputs, inputs, 3, padding=1, groups=inputs, bias=False))
    return [depthwise, spectral(Conv(inputs, outputs, 1, bias=False)), *finish, nn.AvgPool2d(2)]


class _Head(nn.Module):
    def __init__(self, config: ProjectedConfig, inputs: int, widths: list[int]) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for before, after in zip([inputs, *widths], widths, strict=False):
            self.body.extend(_halving(before, after, config.separable))
        self.out = spectral(Conv(widths[-1], _PROJECTION_WIDTH if config.c_dim else 1, 4, bias=False))
        self.embed = None
        if config.c_dim:
            table = nn.Linear(config.c_dim, _LABEL_WIDTH, bias=False)
            nn.init.normal_(table.weight)
            self.embed = nn.Sequential(table, nn.Linear(_LABEL_WIDTH, _PROJECTION_WIDTH), nn.LeakyReLU(0.2))

    def forward(self, x: Tensor, c: Tensor | None) -> Tensor:
        logits = self.out(self.body(x))
        if self.embed is not None:
            logits = (logits * self.embed(c)[:, :, None, None]).sum(1) / _PROJECTION_WIDTH**0.5
        return logits.flatten(1)


class ProjectedDiscriminator(PlainDiscriminator):
    """The random mixing is in its state dict. The backbone is not, and must be attached before use."""

    def __init__(self, config: ProjectedConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__(config, arithmetic)
        widths = config.widths
        after_mixing = [widths[0], *widths[:-1]]
        self.across_channels = nn.ModuleList(
            Conv(*pair, 1) for pair in zip(config.feature_channels, widths, strict=True)
        )
        self.across_scales = nn.ModuleList(Conv(*pair, 1) for pair in zip(widths, after_mixing, strict=True))
        for layer in (*self.across_channels, *self.across_scales):
            freeze(layer)
        self.heads = nn.ModuleList(_Head(config, inputs, widths[level:]) for level, inputs in enumerate(after_mixing))
        self.output_layer = OutputGain(config.output_gain_rate)
        self._backbone: list[nn.Module] = []  # in a list, so that it is neither trained, saved nor put in training mode

    def attach(self, backbone: nn.Module) -> None:
        self._backbone = [backbone.eval().requires_grad_(False)]

    def forward(self, img: Tensor, c: Tensor | None = None) -> Tensor:
        """Return a logit for each patch of each level, [N, patches]."""
        if not self._backbone:
            raise RuntimeError(f"this discriminator needs its backbone, {self.config.backbone}, to be attached")
        labels = checked(c, self.c_dim, "labels") if self.c_dim else None
        if self.img_resolution < self.config.backbone_size:
            img = F.interpolate(img, self.config.backbone_size, mode="bilinear")
        features = self._backbone[0](self.arithmetic.prepare(img.expand(-1, 3, -1, -1), False))
        mixed: Tensor | float = 0.0
        logits = []
        for level in reversed(range(len(self.heads))):
            # The 1x1 convolution commutes with the enlargement, and is four times cheaper before it.
            mixed = self.across_scales[level](self.across_channels[level](features[level]) + mixed)
            mixed = F.interpolate(mixed, scale_factor=2, mode="bilinear", align_corners=True)
            logits.append(self.heads[level](mixed, labels))
        return self.output_layer(torch.cat(logits[::-1], 1))


KINDS = {"projected-discriminator": (ProjectedConfig, ProjectedDiscriminator)}


def configure_discriminator(settings: Settings, info: DatasetInfo, separable: bool) -> ProjectedConfig | None:
    """Return None if the caller's own takes its place."""
    if settings.backbone is None:
        return None
    if info.channels > 3:
        raise ValueError("its backbone sees no transparency, so --alpha goes with the other families")
    backbone = find_backbone(settings.backbone)
    return ProjectedConfig(
        **shape_of(settings, info),
        backbone=backbone.architecture,
        feature_channels=backbone.feature_channels(),
        backbone_size=settings.backbone_size,
        separable=separable,
        output_gain_rate=output_gain_rate(settings),
    )


def configure(settings: Settings, info: DatasetInfo) -> Configs:
    return Configs(stylegan2.configure(settings, info).G, configure_discriminator(settings, info, separable=True))
