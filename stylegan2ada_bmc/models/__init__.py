"""The networks. Each is built from a frozen configuration, which it keeps as `config`."""

import dataclasses
import importlib
from typing import Any

import torch

from ..config.presets import FAMILIES
from ..config.settings import Settings
from ..config.shape import DatasetInfo
from . import own
from .config import Arithmetic, DiscriminatorConfig, GeneratorConfig, MappingConfig
from .discriminator import Discriminator
from .family import Configs
from .generator import Generator

_MODULES = {name: importlib.import_module(f".{family.module}", __name__) for name, family in FAMILIES.items()}
# The classes of a configuration and of its network, by the name that is stored in snapshots.
NETWORK_KINDS: dict[str, tuple[type, type]] = {
    kind: classes for module in (*_MODULES.values(), own) for kind, classes in module.KINDS.items()
}


def configure_family(settings: Settings, info: DatasetInfo) -> Configs:
    """Raises ValueError if the family cannot be used on such data."""
    return _MODULES[settings.family].configure(settings, info)


def kind_of(config: Any) -> str:
    return next(kind for kind, classes in NETWORK_KINDS.items() if classes[0] is type(config))


def family_of(G: Any, D: Any) -> str | None:
    """Return the family that has networks of these configurations. D may be None."""
    # More than one family has StyleGAN2's generator.
    for config in (D, G) if D and isinstance(G, GeneratorConfig) else (G,):
        for name, module in _MODULES.items():
            if kind_of(config) in module.KINDS and name.endswith("-lite") == getattr(G, "lite", False):
                return name
    return None


def build_network(config: Any, arithmetic: Arithmetic = Arithmetic()) -> Any:
    return dict(NETWORK_KINDS.values())[type(config)](config, arithmetic)


def outline(config: Any) -> Any:
    """Return a network that is good only for the names and shapes of its tensors."""
    # A caller's class may compute as it initialises, which the meta device cannot.
    with torch.random.fork_rng(devices=[]), torch.device("cpu" if isinstance(config, own.OwnConfig) else "meta"):
        return build_network(config)


def stored_fields(config: Any) -> dict[str, Any]:
    return {name: value for name, value in dataclasses.asdict(config).items() if name != "implementation"}


__all__ = [
    "NETWORK_KINDS",
    "Arithmetic",
    "Configs",
    "Discriminator",
    "DiscriminatorConfig",
    "Generator",
    "GeneratorConfig",
    "MappingConfig",
    "build_network",
    "configure_family",
    "family_of",
    "kind_of",
    "outline",
    "stored_fields",
]
