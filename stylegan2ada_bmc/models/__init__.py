"""StyleGAN2's networks. Their state dicts have the names that NVIDIA's have."""

from .config import Arithmetic, DiscriminatorConfig, GeneratorConfig, MappingConfig
from .discriminator import Discriminator
from .generator import Generator

__all__ = [
    "Arithmetic",
    "Discriminator",
    "DiscriminatorConfig",
    "Generator",
    "GeneratorConfig",
    "MappingConfig",
]
