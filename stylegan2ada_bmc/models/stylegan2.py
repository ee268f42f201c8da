"""The StyleGAN2 family: its two networks from a run's settings."""

from ..config.settings import Settings
from ..config.shape import DatasetInfo
from ..errors import InputError
from .config import DiscriminatorConfig, GeneratorConfig, MappingConfig
from .discriminator import Discriminator
from .family import Configs, shape_but_for_the_grid
from .generator import Generator

KINDS = {
    "stylegan2-generator": (GeneratorConfig, Generator),
    "stylegan2-discriminator": (DiscriminatorConfig, Discriminator),
}


def configure(settings: Settings, info: DatasetInfo) -> Configs:
    if settings.cbase < info.resolution:
        raise InputError(f"--cbase={settings.cbase} leaves no channels at {info.resolution} pixels.")
    if settings.mapping_layers == 0 and (info.label_dim or settings.z_dim != settings.w_dim):
        raise ValueError("with no mapping layers w is z, so the two need one length, and there can be no labels")
    shared = shape_but_for_the_grid(settings, info)
    shared["start_grid"] = tuple(info.size.start_grid)
    shared["channel_base"] = settings.cbase
    if not settings.fp32:
        shared |= {"num_fp16_res": 4, "conv_clamp": 256}
    G = GeneratorConfig(
        **shared,
        z_dim=settings.z_dim,
        w_dim=settings.w_dim,
        w_avg_beta=settings.w_avg_beta,
        mapping=MappingConfig(num_layers=settings.mapping_layers),
    )
    D = DiscriminatorConfig(
        **shared, architecture=settings.d_architecture, mbstd_group_size=settings.mbstd, freeze_layers=settings.freezed
    )
    return Configs(G, D)
