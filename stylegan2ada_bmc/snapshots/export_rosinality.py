"""Writes a checkpoint for rosinality/stylegan2-pytorch, and only if its arithmetic gives the same images.

That code has fixed widths, its scripts take eight mapping layers for granted, and it never clamps. A smaller generator
is filled out to that shape with parts that change nothing.
"""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..models import DiscriminatorConfig, GeneratorConfig, MappingConfig, kind_of, outline
from ..storage.files import atomic_path
from .rosinality import MEAN_W_KEY, ROLE_KEYS, places
from .snapshot import Snapshot, StoredNetwork

log = logging.getLogger(__name__)

TOLERANCE = 1e-3  # of the largest value
_SAMPLES = 4
_MAPPING = MappingConfig(num_layers=8, lr_multiplier=0.01)
_BASE_PER_MULTIPLIER, _CHANNEL_MAX, _MAX_RESOLUTION = 16384, 512, 1024


def _obstacle(G: Any) -> str | None:
    """Return what this generator has that theirs cannot."""
    if not isinstance(G, GeneratorConfig):
        return f"is a {kind_of(G)}"
    if G.start_grid != (4, 4) or G.img_resolution > _MAX_RESOLUTION:
        return f"draws {G.size} pictures"
    if G.img_channels != 3:
        return f"draws pictures of {G.img_channels} channel(s)"
    if G.c_dim:
        return "is conditional"
    if G.architecture != "skip":
        return f"has the {G.architecture} architecture"
    if {G.activation, G.mapping.activation} != {"lrelu"}:
        return "has another activation than lrelu"
    if G.resample_filter != (1, 3, 3, 1):
        return f"has the filter {G.resample_filter}"
    if {G.z_dim, G.mapping.layer_features or G.w_dim} != {G.w_dim}:
        return "has a mapping whose layers differ in width"
    for side in G.resolutions:
        if G.width(side) > min(_CHANNEL_MAX, 2 * _BASE_PER_MULTIPLIER // side):
            return f"has {G.width(side)} channels at {side} pixels, more than theirs"
    return None


def _their_shape(G: GeneratorConfig) -> GeneratorConfig:
    multiplier = max(math.ceil(G.width(side) * side / _BASE_PER_MULTIPLIER) for side in G.resolutions)
    depth = G.mapping.num_layers
    if depth in (2, 4, 6):
        depth = _MAPPING.num_layers
    return replace(
        G,
        channel_base=multiplier * _BASE_PER_MULTIPLIER,
        channel_max=_CHANNEL_MAX,
        mapping=replace(_MAPPING, num_layers=depth),
        use_noise=True,
        conv_clamp=None,
        num_fp16_res=0,
    )


def _deepened_mapping(G: StoredNetwork, depth: int) -> dict[str, Tensor]:
    """New layers go in front, in pairs: with φ = √2·lrelu, φ(-φ(x)) is -0.4·x, which the next layer scales back."""
    own, width = G.config.mapping, G.config.w_dim
    added, rate = depth - own.num_layers, own.lr_multiplier / _MAPPING.lr_multiplier
    identity = torch.eye(width) * math.sqrt(width) / _MAPPING.lr_multiplier
    tensors: dict[str, Tensor] = {}
    carried = 1.0  # the factor that the pair before has left
    for index in range(added):
        factor = 1 / carried if index % 2 == 0 else -1.0
        carried = -0.4
        tensors |= {f"mapping.fc{index}.weight": factor * identity, f"mapping.fc{index}.bias": torch.zeros(width)}
    for index in range(own.num_layers):
        tensors[f"mapping.fc{added + index}.weight"] = G.tensors[f"mapping.fc{index}.weight"] * rate / carried
        tensors[f"mapping.fc{added + index}.bias"] = G.tensors[f"mapping.fc{index}.bias"] * rate
        carried = 1.0
    return tensors


def _filled_out(G: StoredNetwork) -> StoredNetwork:
    config = _their_shape(G.config)
    own = G.tensors | _deepened_mapping(G, config.mapping.num_layers)
    tensors = {}
    for name, wanted in outline(config).state_dict().items():
        tensors[name] = torch.zeros(wanted.shape)
        if name not in own:  # the noise of a network without any
            continue
        tensor = own[name]
        if tensor.ndim == 4:  # a convolution is divided by the root of its number of inputs
            tensor = tensor * math.sqrt(wanted.shape[1] / tensor.shape[1])
        tensors[name][tuple(slice(side) for side in tensor.shape)] = tensor
    return StoredNetwork(config, tensors)


def _difference(ours: StoredNetwork, theirs: StoredNetwork) -> float:
    z = torch.randn(_SAMPLES, ours.config.z_dim, generator=torch.Generator().manual_seed(0))
    expected, found = (network.build()(z, noise_mode="const") for network in (ours, theirs))
    return ((found - expected).abs().max() / expected.abs().max()).item()


def _fits_theirs(D: Any, G: GeneratorConfig) -> bool:
    """`G` has their shape already, and their two networks have the same widths."""
    if not isinstance(D, DiscriminatorConfig):
        return False
    form = (D.architecture, D.activation, D.resample_filter, D.c_dim, D.mbstd_num_channels)
    same_widths = all(D.width(side) == G.width(side) for side in G.resolutions)
    return same_widths and D.size == G.size and form == ("resnet", "lrelu", (1, 3, 3, 1), 0, 1)


def write_rosinality(snapshot: Snapshot, path: Path) -> None:
    averaged = snapshot.networks["G_ema"]
    if obstacle := _obstacle(averaged.config):
        raise InputError(
            "rosinality's code has only unconditional StyleGAN2 generators of RGB squares, of one design, and this "
            f"network {obstacle}."
        )
    networks = {"G_ema": _filled_out(averaged)}
    error = _difference(averaged, networks["G_ema"])
    if not error <= TOLERANCE:
        raise InputError(
            f"rosinality's code does not clamp activations, and its images would differ by {error:.1e} of the "
            f"largest value, so {path} was not written."
        )
    config = networks["G_ema"].config
    if "G" in snapshot.networks and not _obstacle(snapshot.networks["G"].config):
        networks["G"] = _filled_out(snapshot.networks["G"])
    if "D" in snapshot.networks:
        if _fits_theirs(snapshot.networks["D"].config, config):
            networks["D"] = snapshot.networks["D"]
        else:
            log.info("D is left out, since rosinality's has another shape.")
    checkpoint: dict[str, Any] = {MEAN_W_KEY: averaged.tensors["mapping.w_avg"].clone()}
    for role, network in networks.items():
        layout = places(network.config).items()
        checkpoint[ROLE_KEYS[role]] = {place.name: place.theirs(network.tensors[name]) for name, place in layout}
    with atomic_path(path) as partial, partial.open("wb") as file:
        torch.save(checkpoint, file)
    arguments = f"{config.img_resolution}, {config.w_dim}, {config.mapping.num_layers}"
    log.info(f"It fits Generator({arguments}, channel_multiplier={config.channel_base // _BASE_PER_MULTIPLIER}).")
