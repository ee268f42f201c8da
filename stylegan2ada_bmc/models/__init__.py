"""The networks. Each is built from a frozen configuration, which it keeps as `config`."""

from typing import Any

from . import dcgan, fastgan, projected, resnet, sngan
from .config import Arithmetic, DiscriminatorConfig, GeneratorConfig, MappingConfig
from .discriminator import Discriminator
from .generator import Generator

# The keys are stored in snapshots.
NETWORK_KINDS: dict[str, tuple[type, type]] = {
    "stylegan2-generator": (GeneratorConfig, Generator),
    "stylegan2-discriminator": (DiscriminatorConfig, Discriminator),
    "projected-discriminator": (projected.ProjectedConfig, projected.ProjectedDiscriminator),
    "fastgan-generator": (fastgan.FastganConfig, fastgan.FastganGenerator),
    "dcgan-generator": (dcgan.DcganGeneratorConfig, dcgan.DcganGenerator),
    "dcgan-discriminator": (dcgan.DcganDiscriminatorConfig, dcgan.DcganDiscriminator),
    "resnet-generator": (resnet.ResnetGeneratorConfig, resnet.ResnetGenerator),
    "resnet-discriminator": (resnet.ResnetDiscriminatorConfig, resnet.ResnetDiscriminator),
    "sngan-generator": (sngan.SnganGeneratorConfig, sngan.SnganGenerator),
    "sngan-discriminator": (sngan.SnganDiscriminatorConfig, sngan.SnganDiscriminator),
}


def build_network(config: Any, arithmetic: Arithmetic = Arithmetic()) -> Any:
    return dict(NETWORK_KINDS.values())[type(config)](config, arithmetic)


__all__ = [
    "NETWORK_KINDS",
    "Arithmetic",
    "Discriminator",
    "DiscriminatorConfig",
    "Generator",
    "GeneratorConfig",
    "MappingConfig",
    "build_network",
]
