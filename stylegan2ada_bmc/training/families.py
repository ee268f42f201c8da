"""From a run's settings to the configurations of its two networks. A new family is one function here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..data.dataset import DatasetInfo
from ..models import DiscriminatorConfig, GeneratorConfig, MappingConfig, dcgan, fastgan, projected, resnet, sngan
from .backbone import find_backbone
from .settings import Settings

_GAIN_STEP = 0.01  # an output gain's change per update, twice what BMC's recommended drift takes from it


class Configs(NamedTuple):
    G: Any
    D: Any


def _shape(settings: Settings, info: DatasetInfo) -> dict[str, Any]:
    return {
        "img_resolution": info.resolution,
        "img_channels": info.channels,
        "c_dim": info.label_dim,
        "channel_max": settings.cmax,
    }


def _output_gain_rate(settings: Settings) -> float:
    return _GAIN_STEP / settings.dlr if settings.uses_bmc and settings.bmc_form in ("state", "drift") else 0.0


def _stylegan2(settings: Settings, info: DatasetInfo) -> Configs:
    shared: dict[str, Any] = _shape(settings, info) | {"channel_base": settings.cbase}
    shared |= {} if settings.fp32 else {"num_fp16_res": 4, "conv_clamp": 256}
    latents: dict[str, Any] = {"z_dim": settings.z_dim, "w_dim": settings.w_dim, "w_avg_beta": settings.w_avg_beta}
    layout: dict[str, Any] = {
        "architecture": settings.d_architecture,
        "mbstd_group_size": settings.mbstd,
        "freeze_layers": settings.freezed,
    }
    mapping = MappingConfig(num_layers=settings.mapping_layers)
    return Configs(GeneratorConfig(mapping=mapping, **shared | latents), DiscriminatorConfig(**shared | layout))


def _projected_discriminator(settings: Settings, info: DatasetInfo, separable: bool) -> projected.ProjectedConfig:
    backbone = find_backbone(str(settings.backbone))
    return projected.ProjectedConfig(
        **_shape(settings, info),
        backbone=backbone.architecture,
        feature_channels=backbone.feature_channels(),
        backbone_size=settings.backbone_size,
        separable=separable,
        output_gain_rate=_output_gain_rate(settings),
    )


def _projected(settings: Settings, info: DatasetInfo) -> Configs:
    return Configs(_stylegan2(settings, info).G, _projected_discriminator(settings, info, separable=True))


def _projected_fastgan(settings: Settings, info: DatasetInfo) -> Configs:
    G = fastgan.FastganConfig(**_shape(settings, info), lite=settings.family.endswith("lite"))
    return Configs(G, _projected_discriminator(settings, info, separable=False))


def _dcgan(settings: Settings, info: DatasetInfo) -> Configs:
    shape = _shape(settings, info)
    return Configs(dcgan.DcganGeneratorConfig(**shape), dcgan.DcganDiscriminatorConfig(**shape))


def _resnet(settings: Settings, info: DatasetInfo) -> Configs:
    shape = _shape(settings, info)
    return Configs(resnet.ResnetGeneratorConfig(**shape), resnet.ResnetDiscriminatorConfig(**shape))


def _sngan(settings: Settings, info: DatasetInfo) -> Configs:
    shape, rate = _shape(settings, info), _output_gain_rate(settings)
    return Configs(sngan.SnganGeneratorConfig(**shape), sngan.SnganDiscriminatorConfig(**shape, output_gain_rate=rate))


FAMILIES: dict[str, Callable[[Settings, DatasetInfo], Configs]] = {
    "stylegan2": _stylegan2,
    "projected": _projected,
    "projected-fastgan": _projected_fastgan,
    "projected-fastgan-lite": _projected_fastgan,
    "dcgan": _dcgan,
    "resnet": _resnet,
    "sngan": _sngan,
}
