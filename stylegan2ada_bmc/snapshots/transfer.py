"""Fits a stored network's weights to another network, for fine-tuning. Each layer is kept, adapted or new."""

import math
import re
from collections import defaultdict
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models import DiscriminatorConfig, GeneratorConfig
from .snapshot import StoredNetwork

Layer = dict[str, Tensor]  # by the last part of each tensor's name

_LUMA = (0.299, 0.587, 0.114)
_NOT_LEARNT = ("resample_filter", "noise_const")


class Transfer(NamedTuple):
    tensors: dict[str, Tensor]  # the whole state of the new network
    kept: list[str]  # the layers' names
    adapted: list[str]
    new: list[str]
    dropped: list[str]


def transfer(stored: StoredNetwork, network: Any) -> Transfer:
    """Return the state of `network`, with what the stored one, of the same class, has to give. Neither is changed."""
    theirs, ours = _layers(stored.tensors), _layers(network.state_dict())
    adapter = _Adapter(stored.config, network.config, theirs, ours)
    result = Transfer({}, [], [], [], [name for name in theirs if name not in ours and _learnt(theirs[name])])
    for name, fresh in ours.items():
        old = theirs.get(name, {})
        if _fits(_learnt(old), _learnt(fresh)) and not adapter.changes_meaning(name):
            group, layer = result.kept, {leaf: old[leaf] for leaf in fresh if _fits_in(old, fresh, leaf)}
        elif (adapted := adapter.adapt(name)) and _fits(adapted, _learnt(fresh)):
            group, layer = (
                result.adapted,
                adapted | {leaf: old[leaf] for leaf in _NOT_LEARNT if _fits_in(old, fresh, leaf)},
            )
        else:
            group, layer = result.new, adapter.start(name)
        if _learnt(fresh):
            group.append(name)
        result.tensors.update({f"{name}.{leaf}".lstrip("."): tensor for leaf, tensor in (fresh | layer).items()})
    return result


def _layers(tensors: dict[str, Tensor]) -> dict[str, Layer]:
    layers: dict[str, Layer] = defaultdict(dict)
    for name, tensor in tensors.items():
        # Spectral norm keeps a layer's weight and its vectors in modules of their own.
        match = re.fullmatch(r"(?:(.*?)\.)?(parametrizations\..*|[^.]*)", name)
        assert match is not None
        layers[match[1] or ""][match[2]] = tensor
    return dict(layers)


def _learnt(layer: Layer) -> Layer:
    return {leaf: tensor for leaf, tensor in layer.items() if leaf not in _NOT_LEARNT}


def _fits_in(old: Layer, fresh: Layer, leaf: str) -> bool:
    return leaf in old and leaf in fresh and old[leaf].shape == fresh[leaf].shape


def _fits(old: Layer, fresh: Layer) -> bool:
    return all(_fits_in(old, fresh, leaf) for leaf in fresh)


def _colour_map(before: int, after: int) -> Tensor:
    """Return the matrix [after, before] that turns one kind of pixel into the other. A new alpha is left at zero."""
    matrix = torch.eye(after, before)
    if after == 1 and before >= 3:
        matrix[0, :3] = torch.tensor(_LUMA)
    if before == 1:
        matrix[:3] = 1
    return matrix


def _resized(planes: Tensor, grid: tuple[int, int]) -> Tensor:
    return F.interpolate(planes.float(), grid[::-1], mode="bilinear", align_corners=True)


class _Adapter:
    """Reshapes StyleGAN2's layers so that they compute what they did, as nearly as the new shape allows.

    Each layer divides its weights by the root of its fan-in, so a new fan-in calls for a new scale.
    """

    def __init__(self, old: Any, new: Any, theirs: dict[str, Layer], ours: dict[str, Layer]) -> None:
        self.old = old
        self.new = new
        self.theirs = theirs
        self.ours = ours

    def changes_meaning(self, name: str) -> bool:
        """Return whether a layer of the same shapes still cannot be taken as it is."""
        if name == "output_layer":
            return getattr(self.old, "output_gain_rate", 0) != getattr(self.new, "output_gain_rate", 0)
        return name == "b4.fc" and self.old.start_grid != self.new.start_grid

    def adapt(self, name: str) -> Layer | None:
        old = self.theirs.get(name)
        old_rate: float = getattr(self.old, "output_gain_rate", 0)
        if name == "output_layer" and old and old_rate:
            return {"weight": old["weight"] * (old_rate / self.new.output_gain_rate)}
        if not isinstance(self.new, GeneratorConfig | DiscriminatorConfig):
            return None
        if name.endswith("fromrgb"):  # the top block's has no namesake at another resolution
            return self._reading_colours(old or self.theirs[f"b{self.old.img_resolution}.fromrgb"])
        if old is None:
            return None
        if name.endswith("torgb"):
            return self._painting_colours(name, old)
        if name == "synthesis.b4":
            return {"const": _resized(old["const"][None], self.new.start_grid)[0]}
        if name == "b4.fc":
            planes = _resized(old["weight"].unflatten(1, (-1, *self.old.start_grid[::-1])), self.new.start_grid)
            scale = math.sqrt(math.prod(self.old.start_grid) / math.prod(self.new.start_grid))
            return {"weight": planes.flatten(1) * scale, "bias": old["bias"]}
        if name == "mapping.fc0" and isinstance(self.new, GeneratorConfig):
            return self._with_other_labels(old, self.ours[name]["weight"])
        return None

    def start(self, name: str) -> Layer:
        """Return what a new layer has in place of its fresh values.

        A block above the stored ones paints nothing at first, so G begins with its old pictures, enlarged.
        """
        block = re.fullmatch(r"synthesis\.b(\d+)\.torgb", name)
        if block and self.new.architecture == "skip" and int(block[1]) > self.old.img_resolution:
            return {"weight": torch.zeros_like(self.ours[name]["weight"])}
        return {}

    def _painting_colours(self, name: str, old: Layer) -> Layer:
        matrix = _colour_map(self.old.img_channels, self.new.img_channels)
        bias = matrix @ old["bias"]
        painters = [layer for layer in self.ours if layer.endswith("torgb") and layer in self.theirs]
        if self.new.img_channels == 4 > self.old.img_channels and name == painters[-1]:
            bias[3] = 1  # opaque
        return {"weight": torch.tensordot(matrix, old["weight"], 1), "bias": bias}

    def _reading_colours(self, old: Layer) -> Layer:
        before, after = self.old.img_channels, self.new.img_channels
        weight, bias = old["weight"].flatten(1), old["bias"]
        if before == 4 > after:  # the pictures are opaque now
            bias = bias + weight[:, 3] / math.sqrt(before)
        weight = weight @ _colour_map(after, before) * math.sqrt(after / before)
        return {"weight": weight[:, :, None, None], "bias": bias}

    def _with_other_labels(self, old: Layer, fresh: Tensor) -> Layer | None:
        """Labels came or went. The columns for z are still good."""
        z_dim, weight = self.new.z_dim, fresh.clone()
        if z_dim != self.old.z_dim or len(old["weight"]) != len(fresh):
            return None
        scale = math.sqrt(fresh.shape[1] / old["weight"].shape[1])
        weight[:, :z_dim] = old["weight"][:, :z_dim].to(fresh.device) * scale
        return {"weight": weight, "bias": old["bias"]}
