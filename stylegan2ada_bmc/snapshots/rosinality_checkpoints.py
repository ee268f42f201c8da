"""Reads the checkpoints of rosinality/stylegan2-pytorch. They have no settings, so those are read off the tensors."""

import re
from typing import Any

import torch
from torch import Tensor

from ..errors import Complaint
from ..models import DiscriminatorConfig, GeneratorConfig, MappingConfig, outline
from ..models.mapping import Mapping
from .foreign import stand_in_noise, tensor_of
from .rosinality import AUGMENT_P_KEY, MEAN_W_KEY, ROLE_KEYS, places
from .snapshot import Snapshot, StoredNetwork

_CONSTANT = "input.input"
_PARALLEL_PREFIX = "module."  # of a network that was saved inside DataParallel
_MEAN_W_SAMPLES = 4096  # as their generate.py draws


def _is_generator_state(value: object) -> bool:
    return isinstance(value, dict) and (_CONSTANT in value or _PARALLEL_PREFIX + _CONSTANT in value)


def is_checkpoint(content: object) -> bool:
    """Whether it is a checkpoint, or just a generator's state dict."""
    if not isinstance(content, dict):
        return False
    return any(map(_is_generator_state, (content, content.get(ROLE_KEYS["G_ema"]), content.get(ROLE_KEYS["G"]))))


def read_checkpoint(content: dict[str, Any]) -> Snapshot:
    if _is_generator_state(content):
        content = {ROLE_KEYS["G_ema"]: content}
    states = {
        role: {name.removeprefix(_PARALLEL_PREFIX): tensor_of(value) for name, value in content[key].items()}
        for role, key in ROLE_KEYS.items()
        if content.get(key)
    }
    averaged = _generator(states.get("G_ema") or states["G"], content.get(MEAN_W_KEY))
    networks = {}
    if "G" in states:
        networks["G"] = _generator(states["G"], None) if "G_ema" in states else averaged
    if "D" in states:
        networks["D"] = _discriminator(states["D"], averaged.config)
    p = content.get(AUGMENT_P_KEY)
    if p is not None and not isinstance(p, int | float):
        p = tensor_of(p).item()
    return Snapshot(networks | {"G_ema": averaged}, p)


def _count(state: dict[str, Tensor], pattern: str) -> int:
    return sum(bool(re.fullmatch(pattern, name)) for name in state)


def _shape(state: dict[str, Tensor], name: str) -> torch.Size:
    if name not in state:
        raise Complaint(f"it is in rosinality's layout, but {name} is missing")
    return state[name].shape


def _width_settings(first: int, last: int, resolution: int) -> dict[str, Any]:
    """Return the settings that give these widths to the blocks of 4 and of `resolution` pixels."""
    base = last * resolution
    if last == first:  # any larger base would do, so take the usual one
        base = max(base, GeneratorConfig.channel_base)
    return {"channel_max": first, "channel_base": base}


def _generator(state: dict[str, Tensor], mean_w: Any) -> StoredNetwork:
    blocks = _count(state, r"to_rgbs\.\d+\.bias")
    _, first_width, grid_height, grid_width = _shape(state, _CONSTANT)
    _, channels, last_width, _, _ = _shape(state, f"{f'to_rgbs.{blocks - 1}' if blocks else 'to_rgb1'}.conv.weight")
    w_dim = _shape(state, "conv1.conv.modulation.weight")[1]
    layers = _count(state, r"style\.\d+\.weight")
    config = GeneratorConfig(
        img_resolution=4 << blocks,
        img_channels=channels,
        start_grid=(grid_width, grid_height),
        z_dim=_shape(state, "style.1.weight")[1] if layers else w_dim,
        w_dim=w_dim,
        mapping=MappingConfig(num_layers=layers),
        **_width_settings(first_width, last_width, 4 << blocks),
    )
    tensors = _tensors(state, config)
    if mean_w is None:
        tensors["mapping.w_avg"] = _mean_w(config, tensors)
    else:
        tensors["mapping.w_avg"] = torch.atleast_2d(tensor_of(mean_w))[0]  # some repeat it for each layer
    return StoredNetwork(config, tensors)


def _discriminator(state: dict[str, Tensor], generator: GeneratorConfig) -> StoredNetwork:
    last_width, channels, _, _ = _shape(state, "convs.0.0.weight")
    config = DiscriminatorConfig(
        img_resolution=generator.img_resolution,
        img_channels=channels,
        start_grid=generator.start_grid,
        **_width_settings(_shape(state, "final_conv.0.weight")[0], last_width, generator.img_resolution),
    )
    return StoredNetwork(config, _tensors(state, config))


def _tensors(state: dict[str, Tensor], config: GeneratorConfig | DiscriminatorConfig) -> dict[str, Tensor]:
    table = places(config)
    known = {place.name for place in table.values()}
    if strays := [name for name in state if name not in known]:
        raise Complaint(f"it is in rosinality's layout, but {strays[0]} has no place in StyleGAN2")
    tensors = {name: place.ours(state[place.name]) for name, place in table.items() if place.name in state}
    taps = config.filter_taps()
    for index, (name, wanted) in enumerate(outline(config).state_dict().items()):
        if name.endswith("resample_filter"):
            found = tensors.setdefault(name, taps.clone())
            if found.shape != taps.shape or not torch.allclose(found, taps):
                raise Complaint(f"its {table[name].name} is not the usual filter, 1 3 3 1")
        elif name.endswith("noise_const") and name not in tensors:
            tensors[name] = stand_in_noise(wanted.shape, index)  # early checkpoints have no noise
    return tensors


def _mean_w(config: GeneratorConfig, tensors: dict[str, Tensor]) -> Tensor:
    """Their training does not track the mean w, so it is estimated, from the same latents at every reading."""
    with torch.device("meta"):
        mapping = Mapping(config.mapping, config.z_dim, 0, config.w_dim)
    weights = {name: tensors.get(f"mapping.{name}", torch.empty(0)) for name in mapping.state_dict()}
    if any(weights[name].shape != wanted.shape for name, wanted in mapping.state_dict().items()):
        raise Complaint("it is in rosinality's layout, but its mapping's layers do not fit together")
    mapping.load_state_dict(weights, assign=True)
    z = torch.randn(_MEAN_W_SAMPLES, config.z_dim, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return mapping.project(z, None).mean(0)
