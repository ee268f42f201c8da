"""Between our network configurations and the constructor arguments of NVIDIA's Generator and Discriminator."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import Complaint, InputError
from ..models import DiscriminatorConfig, GeneratorConfig, MappingConfig
from ..models.constructor_arguments import constructor_arguments
from .foreign import checked_config

CLASS_MODULES = {"stylegan2-ada-pytorch": "training.networks", "stylegan3": "training.networks_stylegan2"}
_CLASSES = {
    "Generator": (GeneratorConfig, ("z_dim", "c_dim", "w_dim", "img_resolution", "img_channels")),
    "Discriminator": (DiscriminatorConfig, ("c_dim", "img_resolution", "img_channels")),
}
_GROUPS = ("synthesis_kwargs", "block_kwargs", "epilogue_kwargs")
# These choose how upstream computes, not what.
_WITHOUT_EFFECT = ("fp16_channels_last", "fused_modconv_default")
# stylegan3-fun's, which choose what training changes.
_FREEZING = ("freeze_layers", "freeze_embed")


def config_for(
    class_name: str,
    arguments: Mapping[str, Any],
    positional: Sequence[Any] = (),
    defaults: Mapping[str, Any] | None = None,
) -> Any:
    config_class, leading = _CLASSES[class_name]
    fields = {**(defaults or {}), **dict(zip(leading[: len(positional)], positional, strict=True)), **arguments}
    groups = [fields.pop(name, {}) for name in _GROUPS]
    if len({group.get("activation", "lrelu") for group in groups[1:]}) > 1:
        raise Complaint("its discriminator mixes two activations")
    for group in groups:
        fields |= group
    mapping = {name: value for name, value in fields.pop("mapping_kwargs", {}).items() if name not in _FREEZING}
    if "w_avg_beta" in mapping:
        fields["w_avg_beta"] = mapping.pop("w_avg_beta")
    fields.pop("square", None)  # StyleGAN-Human's; the tensors show the start grid
    known = {name: value for name, value in fields.items() if name not in _WITHOUT_EFFECT}
    return checked_config(config_class, known | {"mapping": checked_config(MappingConfig, mapping)})


def arguments_for(config: GeneratorConfig | DiscriminatorConfig, tool: str) -> dict[str, Any]:
    if config.start_grid != (4, 4):
        raise InputError(f"NVIDIA's classes draw only squares whose side is a power of two, and not {config.size}.")
    arguments = constructor_arguments(config)
    if tool == "stylegan3":
        arguments |= arguments.pop("synthesis_kwargs", {})
    return arguments
