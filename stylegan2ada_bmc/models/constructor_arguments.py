"""A StyleGAN2 network's configuration, as the arguments of stylegan2-ada-pytorch's class of the same name."""

import dataclasses
from typing import Any

from torch import nn

from .config import DiscriminatorConfig, GeneratorConfig


class Arguments(dict[str, Any]):
    """Scripts read and set the entries as attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def constructor_arguments(config: GeneratorConfig | DiscriminatorConfig) -> dict[str, Any]:
    """Every argument is stated, because the tools' defaults differ. `start_grid` is ours, so only where needed."""
    fields: dict[str, Any] = dataclasses.asdict(config) | {"resample_filter": list(config.resample_filter)}

    def take(*names: str) -> dict[str, Any]:
        return {name: fields.pop(name) for name in names}

    if config.start_grid == (4, 4):
        del fields["start_grid"]
    mapping = fields.pop("mapping")
    if isinstance(config, GeneratorConfig):
        outer = take("z_dim", "c_dim", "w_dim", "img_resolution", "img_channels")
        return outer | {"mapping_kwargs": mapping | take("w_avg_beta"), "synthesis_kwargs": fields}
    epilogue = take("mbstd_group_size", "mbstd_num_channels") | {"activation": config.activation}
    block = take("activation", "resample_filter", "freeze_layers")
    return fields | {"block_kwargs": block, "mapping_kwargs": mapping, "epilogue_kwargs": epilogue}


class Reconstructible(nn.Module):
    """Scripts build a network of their own class from these two attributes, and copy the weights into it."""

    config: Any
    init_args = ()

    @property
    def init_kwargs(self) -> Arguments:
        arguments = constructor_arguments(self.config)
        groups = {name: Arguments(value) for name, value in arguments.items() if isinstance(value, dict)}
        return Arguments(arguments | groups)
