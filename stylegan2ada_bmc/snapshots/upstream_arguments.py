"""Network configurations from the constructor arguments of NVIDIA's Generator and Discriminator."""

from collections.abc import Mapping
from typing import Any

from ..models import DiscriminatorConfig, GeneratorConfig, MappingConfig

_GROUPS = ("synthesis_kwargs", "block_kwargs", "epilogue_kwargs")
# These choose how upstream computes, not what.
_WITHOUT_EFFECT = ("fp16_channels_last", "fused_modconv_default")


def _fields(arguments: Mapping[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in arguments.items() if name not in _GROUPS}
    for group in _GROUPS:
        fields |= arguments.get(group, {})
    mapping = dict(fields.pop("mapping_kwargs", {}))
    if "w_avg_beta" in mapping:
        fields["w_avg_beta"] = mapping.pop("w_avg_beta")
    if "resample_filter" in fields:
        fields["resample_filter"] = tuple(fields["resample_filter"])
    fields["mapping"] = MappingConfig(**mapping)
    return {name: value for name, value in fields.items() if name not in _WITHOUT_EFFECT}


def generator_config(arguments: Mapping[str, Any]) -> GeneratorConfig:
    return GeneratorConfig(**_fields(arguments))


def discriminator_config(arguments: Mapping[str, Any]) -> DiscriminatorConfig:
    return DiscriminatorConfig(**_fields(arguments))
