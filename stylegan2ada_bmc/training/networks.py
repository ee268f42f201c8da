"""The networks that a run's settings describe, and the weights that they start from."""

from typing import Any, NamedTuple

import torch

from ..data.dataset import DatasetInfo
from ..devices import total_memory
from ..errors import InputError
from ..models import Arithmetic, DiscriminatorConfig, GeneratorConfig, MappingConfig, build_network
from ..snapshots import Snapshot, transfer
from .settings import Settings

_COPIES_WHILE_TRAINING = 4  # the weights, their gradient and Adam's two moments


class Configs(NamedTuple):
    G: Any
    D: Any


def configure(settings: Settings, info: DatasetInfo, device: torch.device) -> Configs:
    if settings.cbase < info.resolution:
        raise InputError(f"--cbase={settings.cbase} leaves no channels at {info.resolution} pixels.")
    shared: dict[str, Any] = {
        "img_resolution": info.resolution,
        "img_channels": info.channels,
        "c_dim": info.label_dim,
        "channel_base": settings.cbase,
        "channel_max": settings.cmax,
        "num_fp16_res": 0 if settings.fp32 else 4,
        "conv_clamp": None if settings.fp32 else 256,
    }
    latent, mapping = settings.latent_dim, MappingConfig(num_layers=settings.mapping_layers)
    configs = Configs(
        GeneratorConfig(z_dim=latent, w_dim=latent, mapping=mapping, **shared),
        DiscriminatorConfig(
            architecture=settings.d_architecture,
            mbstd_group_size=settings.mbstd,
            freeze_layers=settings.freezed,
            **shared,
        ),
    )
    needed = _COPIES_WHILE_TRAINING * torch.float32.itemsize * sum(map(count_parameters, configs))
    if needed > total_memory(device):
        raise InputError(
            f"--cbase={settings.cbase} with --cmax={settings.cmax} needs {needed / 2**30:.0f} GiB for the "
            f"weights alone, and {device} has {total_memory(device) / 2**30:.0f} GiB."
        )
    return configs


def count_parameters(config: Any) -> int:
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in build_network(config).parameters())


def _by_role(configs: Configs) -> dict[str, Any]:
    return {"G": configs.G, "D": configs.D, "G_ema": configs.G}


def resume_obstacle(snapshot: Snapshot, configs: Configs) -> str | None:
    for role, config in _by_role(configs).items():
        if role not in snapshot.networks:
            return f"it has no {role}"
        if obstacle := transfer.obstacle(snapshot.networks[role], config):
            return f"in {role}, {obstacle}"
    return None


def fresh_label_layers(snapshot: Snapshot, configs: Configs) -> list[str]:
    with torch.device("meta"):
        return [
            f"{role}.{layer}"
            for role, config in configs._asdict().items()
            for layer in transfer.label_layers(snapshot.networks[role], build_network(config))
        ]


def create(configs: Configs, arithmetic: Arithmetic, seed: int, start: Snapshot | None) -> list[Any]:
    """G, D and G_ema. They are drawn on the CPU, so a seed gives the same weights on every device."""
    created = []
    for role, config in _by_role(configs).items():
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed + (role == "D"))
            network = build_network(config, arithmetic)
        if start:
            transfer.copy_weights(start.networks[role], network)
        created.append(network.requires_grad_(False).train(role != "G_ema"))
    return created
