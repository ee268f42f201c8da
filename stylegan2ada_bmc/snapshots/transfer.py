"""Fits a stored network to a run's settings, for transfer learning. It fits whole or is refused."""

import dataclasses
import math
import operator
from typing import Any

from torch import nn

from .snapshot import StoredNetwork, summarise

# Settings that change what the weights mean, whether or not they change a shape.
_MEANINGS = {
    "img_resolution": "resolution",
    "img_channels": "number of colour channels",
    "mapping.num_layers": "number of mapping layers",
    "architecture": "architecture",
    "backbone": "backbone",
    "output_gain_rate": "output gain's rate",
    "activation": "activation",
    "resample_filter": "resampling filter",
    "mapping.activation": "mapping activation",
    "mapping.lr_multiplier": "mapping learning-rate multiplier",
}


def obstacle(stored: StoredNetwork, config: Any) -> str | None:
    """Why the weights cannot be used, the class count aside."""
    if type(stored.config) is not type(config):
        return "it is of another model family"
    has_mapping = hasattr(config, "mapping") and (hasattr(config, "z_dim") or (config.c_dim and stored.config.c_dim))
    for field, words in _MEANINGS.items():
        if has_mapping if field.startswith("mapping.") else hasattr(config, field):
            theirs, ours = map(operator.attrgetter(field), (stored.config, config))
            if theirs != ours:
                return f"its {words} is {theirs}, not {ours}"
    misfits = stored.misfits(dataclasses.replace(config, c_dim=stored.config.c_dim))
    return summarise(misfits) if misfits else None


def label_layers(stored: StoredNetwork, network: nn.Module) -> list[str]:
    """The layers of `network` that the stored weights cannot fill, because the class count differs."""
    return sorted(
        {
            name.rpartition(".")[0]
            for name, tensor in network.state_dict().items()
            if name not in stored.tensors or stored.tensors[name].shape != tensor.shape
        }
    )


def copy_weights(stored: StoredNetwork, network: Any) -> None:
    """The label layers keep their fresh values."""
    fresh, state = label_layers(stored, network), network.state_dict()
    for name, tensor in state.items():
        if name.rpartition(".")[0] not in fresh:
            tensor.copy_(stored.tensors[name])
    if "mapping.fc0" in fresh and hasattr(network, "z_dim"):
        # Labels came or went. This layer's columns for z are still good, rescaled for the new fan-in.
        old, new = stored.tensors["mapping.fc0.weight"], state["mapping.fc0.weight"]
        new[:, : network.z_dim] = old[:, : network.z_dim] * math.sqrt(new.shape[1] / old.shape[1])
        state["mapping.fc0.bias"].copy_(stored.tensors["mapping.fc0.bias"])
