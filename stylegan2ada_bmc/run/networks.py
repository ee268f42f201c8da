"""The networks that a run's settings describe, and the weights that they start from."""

from typing import Any

import torch

from ..config.settings import Settings
from ..config.shape import DatasetInfo
from ..engine.engine import Networks
from ..engine.plugins import Plugins
from ..engine.streams import stream_seed
from ..errors import InputError
from ..models import Arithmetic, Configs, build_network, configure_family, outline
from ..models.backbone import find_backbone
from ..models.family import output_gain_rate, shape_but_for_the_grid
from ..models.own import OwnDiscriminatorConfig, OwnGeneratorConfig
from ..runtime.devices import half_precision, total_memory
from ..snapshots import Snapshot
from .fine_tuning import transfer_into, with_details

_COPIES_WHILE_TRAINING = 4  # the weights, their gradient and Adam's two moments


def configs_for(settings: Settings, info: DatasetInfo, plugins: Plugins) -> Configs:
    """Return the configurations of the family's networks, or of the caller's own in their places."""
    try:
        configs = with_details(configure_family(settings, info), settings)
    except ValueError as error:
        raise InputError(f"--cfg={settings.cfg} cannot be used: {error}.") from error
    shape = shape_but_for_the_grid(settings, info)
    shape["start_grid"] = tuple(info.size.start_grid)
    if name := settings.own_generator:
        G = OwnGeneratorConfig(**shape, class_name=name, implementation=plugins.generator, z_dim=settings.z_dim)
        configs = configs._replace(G=G)
    if name := settings.own_discriminator:
        rate = output_gain_rate(settings)
        D = OwnDiscriminatorConfig(
            **shape, class_name=name, implementation=plugins.discriminator, output_gain_rate=rate
        )
        configs = configs._replace(D=D)
    return configs


def configure(settings: Settings, info: DatasetInfo, device: torch.device, plugins: Plugins = Plugins()) -> Configs:
    """As `configs_for`, but refuse networks that could not train on the device."""
    configs = configs_for(settings, info, plugins)
    if settings.own_generator:
        _check_own_generator(configs.G, info)
    needed = _COPIES_WHILE_TRAINING * torch.float32.itemsize * sum(map(count_parameters, configs))
    if needed > total_memory(device):
        raise InputError(
            f"--cbase={settings.cbase} with --cmax={settings.cmax} needs {needed / 2**30:.0f} GiB for the "
            f"weights alone, and {device} has {total_memory(device) / 2**30:.0f} GiB."
        )
    return configs


def _check_own_generator(config: OwnGeneratorConfig, info: DatasetInfo) -> None:
    with torch.no_grad():
        images = outline(config).eval()(torch.zeros(2, config.z_dim), torch.zeros(2, config.c_dim))
    if images.shape != (2, *info.image_shape):
        raise InputError(
            f"{config.class_name} draws images of shape {list(images.shape[1:])}, "
            f"and the data's are {list(info.image_shape)}."
        )


def count_parameters(config: Any) -> int:
    return sum(parameter.numel() for parameter in outline(config).parameters())


def _by_role(configs: Configs) -> dict[str, Any]:
    return {"G": configs.G, "D": configs.D, "G_ema": configs.G}


def create(
    settings: Settings,
    configs: Configs,
    device: torch.device,
    start: Snapshot | None = None,
    backbone: torch.nn.Module | None = None,
) -> Networks:
    """Draw the weights on the CPU, so that a seed gives the same on every device. `backbone` is D's, if loaded."""
    created, seed = [], stream_seed(settings.seed, "weights")
    for role, config in _by_role(configs).items():
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed + (role == "D"))
            # The average draws what generate.py would draw from its snapshot.
            half = None if role == "G_ema" else half_precision(device)
            network = build_network(config, Arithmetic(half, settings.nhwc))
        if start and (transferred := transfer_into(network, role, start)):
            network.load_state_dict(transferred.tensors)
        if role == "D" and settings.backbone:
            features = find_backbone(settings.backbone).load() if backbone is None else backbone
            network.attach(features.to(device))
        created.append(network.requires_grad_(False).train(role != "G_ema").to(device))
    return Networks(*created)
