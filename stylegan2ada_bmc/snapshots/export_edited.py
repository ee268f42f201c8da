"""Saves networks that a caller holds in Python, and may have edited."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..errors import InputError
from ..models import NETWORK_KINDS, outline
from ..models.own import OwnConfig
from .export_files import check_destination, write_network_file
from .snapshot import CLASS_OPTIONS, ROLES, Snapshot, StoredNetwork, summarise

_WITHOUT_EFFECT = ("training", "w_avg_beta")


def save_network(
    network: nn.Module | Mapping[str, Any],
    path: str | Path,
    *,
    class_names: Sequence[str] | None = None,
    checkout: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a generator with the weights that it has now, and return the file.

    `network` is what load_generator returns, or a dictionary with `G_ema` and perhaps `G` and `D`, as
    legacy.load_network_pkl returns. The name's ending chooses the format, as in the export command.
    """
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises at a name such as ~old)
    check_destination(path, overwrite, checkout)
    given = network if isinstance(network, Mapping) else {"G_ema": network}
    if given.get("G_ema") is None:
        raise InputError("A dictionary of networks needs the generator under G_ema.")
    networks = {role: _stored(role, given[role]) for role in ROLES if given.get(role) is not None}
    options = {key: given[key] for key in ("training_set_kwargs", *CLASS_OPTIONS) if given.get(key) is not None}
    if class_names is not None:
        count = networks["G_ema"].config.c_dim
        if isinstance(class_names, str) or len(class_names) != count:
            raise InputError(f"class_names must list one name for each of the network's {count} classes.")
        options["class_names"] = [str(name) for name in class_names]
    pipe = given.get("augment_pipe")
    augment_p = float(pipe.get_buffer("p")) if isinstance(pipe, nn.Module) else None
    write_network_file(Snapshot(networks, augment_p, None, options), path, checkout)
    return path


def _stored(role: str, network: Any) -> StoredNetwork:
    """Refuse whatever would make a file that does not open again."""
    network = getattr(network, "_orig_mod", network)  # inside torch.compile's wrapper
    classes: Any = tuple(network_class for _, network_class in NETWORK_KINDS.values())
    if not isinstance(network, classes):
        raise InputError(
            f"save_network takes the networks that load_generator and legacy return, not a {type(network).__name__}."
        )
    if hasattr(network, "z_dim") != (role != "D"):
        raise InputError(f"{role} must be a {'discriminator' if role == 'D' else 'generator'}.")
    tensors = {
        name: tensor.to("cpu", torch.float32 if tensor.is_floating_point() else tensor.dtype)
        for name, tensor in network.state_dict().items()
    }
    stored = StoredNetwork(network.config, tensors)
    if edits := _edits_beyond_tensors(network) or stored.misfits(stored.config):
        raise InputError(f"A file keeps only changes to the values of tensors, and in {role}, {summarise(edits)}.")
    if spoilt := stored.not_finite():
        raise InputError(f"{role}'s {spoilt[0]} has NaN or infinite values, so nothing was written.")
    return stored


def _edits_beyond_tensors(network: Any) -> list[str]:
    """Return how the network differs from the one that its configuration builds."""
    built = dict(outline(network.config).named_modules())
    layers = dict(network.named_modules(remove_duplicate=False))
    edits = [f"{path} was removed" for path in built if path not in layers]
    for path, layer in layers.items():
        place = path or "the network"
        if path not in built or type(layer).__name__ != type(built[path]).__name__:
            edits.append(f"{place} is a {type(layer).__name__}")
        elif _hook_count(layer) > _hook_count(built[path]):
            edits.append(f"{place} has a hook")
        elif "forward" in vars(layer):
            edits.append(f"{place} has another forward")
        elif not isinstance(network.config, OwnConfig):  # whose attributes may be counters, or random
            edits += [f"{place} has another {name}" for name in _changed_attributes(layer, built[path])]
    return edits


def _hook_count(layer: nn.Module) -> int:
    return len(layer._forward_hooks) + len(layer._forward_pre_hooks)


def _changed_attributes(layer: nn.Module, built: nn.Module) -> list[str]:
    plain = {name: value for name, value in vars(built).items() if isinstance(value, int | float | str | None)}
    names = [name for name in plain if not name.startswith("_") and name not in _WITHOUT_EFFECT]
    return [name for name in names if getattr(layer, name) != plain[name]]
