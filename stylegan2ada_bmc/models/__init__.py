"""The networks. Each is built from a frozen configuration, which it keeps as `config`."""

from typing import Any

from .config import Arithmetic, DiscriminatorConfig, GeneratorConfig, MappingConfig
from .discriminator import Discriminator
from .generator import Generator

# The keys are stored in snapshots.
NETWORK_KINDS: dict[str, tuple[type, type]] = {
    "stylegan2-generator": (GeneratorConfig, Generator),
    "stylegan2-discriminator": (DiscriminatorConfig, Discriminator),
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
