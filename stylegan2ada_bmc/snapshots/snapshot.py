"""A snapshot in memory, whatever file it came from."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..models import Arithmetic, build_network, outline
from ..models.own import OwnConfig

ROLES = ("G", "D", "G_ema")
CLASS_OPTIONS = ("class_names", "class_counts")  # which exports keep too


@dataclass(frozen=True)
class StoredNetwork:
    config: Any
    tensors: dict[str, Tensor]

    @classmethod
    def of(cls, network: Any) -> "StoredNetwork":
        return cls(network.config, network.state_dict())

    def in_float16(self) -> "StoredNetwork":
        if not hasattr(self.config, "num_fp16_res"):
            return self
        return StoredNetwork(replace(self.config, num_fp16_res=4, conv_clamp=256), self.tensors)

    def misfits(self, config: Any) -> list[str]:
        """Return what keeps these tensors out of a network with that configuration."""
        wanted = outline(config).state_dict()
        found = self.tensors
        return [
            *(
                f"{name} is {list(found[name].shape)} where {list(tensor.shape)} is needed"
                for name, tensor in wanted.items()
                if name in found and found[name].shape != tensor.shape
            ),
            *(f"{name} is missing" for name in wanted if name not in found),
            *(f"{name} has no place" for name in found if name not in wanted),
        ]

    def with_class(self, implementation: type[torch.nn.Module]) -> "StoredNetwork":
        """Return a caller's own network with the class that it needs to be built."""
        if not isinstance(self.config, OwnConfig):
            raise InputError(f"This network is one of the package's own, and not a {implementation.__name__}.")
        config = replace(self.config, implementation=implementation)
        if misfits := self.misfits(config):
            stored = self.config.class_name
            raise InputError(f"{implementation.__name__} does not fit the stored {stored}: {summarise(misfits)}.")
        return StoredNetwork(config, self.tensors)

    def not_finite(self) -> list[str]:
        """Return the names of the tensors that have a NaN or an infinity."""
        return [name for name, tensor in self.tensors.items() if not tensor.isfinite().all()]

    def build(self, arithmetic: Arithmetic = Arithmetic()) -> Any:
        """Return the network on the CPU, ready for sampling."""
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random stream alone
            network = build_network(self.config, arithmetic)
        network.load_state_dict(self.tensors)
        return network.eval().requires_grad_(False)


@dataclass(frozen=True)
class Snapshot:
    networks: dict[str, StoredNetwork]  # by role; G_ema is always there
    augment_p: float | None = None
    images_seen: int | None = None
    options: dict[str, Any] = field(default_factory=dict)  # as in training_options.json


def summarise(misfits: list[str]) -> str:
    return misfits[0] + (f", with {len(misfits) - 1} more differences" if len(misfits) > 1 else "")
