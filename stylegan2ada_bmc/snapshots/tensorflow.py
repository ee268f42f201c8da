"""Converts the networks of the TensorFlow StyleGAN2 and StyleGAN2-ADA: their options, names and layouts."""

import re
from typing import Any

import numpy as np
import torch

from ..models import DiscriminatorConfig, GeneratorConfig, MappingConfig, build_network
from .snapshot import Snapshot, StoredNetwork

_RENAMED_OPTIONS = {
    "latent_size": "z_dim",
    "dlatent_size": "w_dim",
    "label_size": "c_dim",
    "fmap_max": "channel_max",
    "mbstd_num_features": "mbstd_num_channels",
    "nonlinearity": "activation",
    "resample_kernel": "resample_filter",
}
_IGNORED_OPTIONS = ("structure", "truncation_psi", "truncation_cutoff", "style_mixing_prob")
_LAYERS = {
    **{"Conv0_up": "conv0", "Conv0": "conv0", "Conv1": "conv1", "Conv1_down": "conv1"},
    **{"ToRGB": "torgb", "FromRGB": "fromrgb", "Skip": "skip", "Dense0": "fc"},
}
_LEAVES = {"mod_weight": "affine.weight", "mod_bias": "affine.bias"}
_LEVEL_OF_DETAIL = re.compile(r"(ToRGB|FromRGB)_lod(\d+)/")


class Network:
    """Stands for dnnlib.tflib.network.Network."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state

    def variables(self) -> dict[str, np.ndarray]:
        found = {name: np.array(getattr(value, "array", value), np.float32) for name, value in self.state["variables"]}
        for component in self.state.get("components", {}).values():
            found |= component.variables()
        return found


def convert(G: Network, D: Network, G_ema: Network) -> Snapshot:
    return Snapshot({"G": _stored(G, True), "D": _stored(D, False), "G_ema": _stored(G_ema, True)})


def _config(network: Network, generator: bool, progressive: bool) -> Any:
    if network.state["version"] < 4:
        raise ValueError("it comes from a StyleGAN before StyleGAN2")
    given = network.state["static_kwargs"]
    options = {_RENAMED_OPTIONS.get(name, name): value for name, value in given.items() if name not in _IGNORED_OPTIONS}
    hidden, label_width = options.pop("mapping_fmaps", None), options.pop("label_fmaps", None)
    options["mapping"] = MappingConfig(
        num_layers=options.pop("mapping_layers", 8 if generator else 0),
        embed_features=label_width if generator else hidden,
        layer_features=hidden,
        activation=options.pop("mapping_nonlinearity" if generator else "activation", "lrelu"),
        lr_multiplier=options.pop("mapping_lrmul", 0.01 if generator else 0.1),
    )
    options["img_resolution"], options["img_channels"] = options.pop("resolution", 1024), options.pop("num_channels", 3)
    options["channel_base"] = 2 * options.pop("fmap_base", 16384)
    options["resample_filter"] = tuple(options.get("resample_filter", (1, 3, 3, 1)))
    if progressive:
        options["architecture"] = "orig"
    if generator:
        return GeneratorConfig(**options)
    activation = options["mapping"].activation
    options.setdefault("mbstd_group_size", None)
    return DiscriminatorConfig(**options, cmap_dim=hidden, activation=activation)


def _name_here(name: str, generator: bool, resolution: int) -> str | None:
    if name == "dlatent_avg":
        return "mapping.w_avg"
    if match := re.fullmatch(r"noise(\d+)", name):
        level, layer = divmod(int(match[1]) + 5, 2)
        return f"synthesis.b{2**level}.conv{layer}.noise_const"
    if match := re.fullmatch(r"(?:LabelEmbed|(?:Dense|Mapping)(\d+))/(\w+)", name):
        return f"mapping.{'embed' if match[1] is None else f'fc{match[1]}'}.{match[2]}"
    name = _LEVEL_OF_DETAIL.sub(lambda match: "{0}x{0}/{1}/".format(resolution >> int(match[2]), match[1]), name)
    if name.startswith("Output/"):
        return name.replace("Output/", "b4.out.")
    if name == "4x4/Const/const":
        return "synthesis.b4.const"
    if match := re.fullmatch(r"(\d+)x\1/(\w+)/(\w+)", name):
        layer_name = _LAYERS.get(match[2], "conv1" if generator else "conv")
        return f"{'synthesis.' * generator}b{match[1]}.{layer_name}.{_LEAVES.get(match[3], match[3])}"
    return None


def _value_here(name: str, value: np.ndarray, generator: bool) -> np.ndarray:
    if name.endswith("mod_bias"):
        return value + 1
    if name.endswith("weight"):
        if value.ndim == 2:
            return value.T
        upsamples = generator and name.endswith(("Conv0_up/weight", "Skip/weight"))
        return (value[::-1, ::-1] if upsamples else value).transpose(3, 2, 0, 1)
    return value[0] if name.endswith("const") else value[0, 0] if name.startswith("noise") else value


def _stored(network: Network, generator: bool) -> StoredNetwork:
    variables = network.variables()
    config = _config(network, generator, any(map(_LEVEL_OF_DETAIL.match, variables)))
    with torch.device("meta"):
        wanted = build_network(config).state_dict()
    # The filters are not variables there. Variables with no place here are unused, such as lower levels of detail.
    tensors = {name: config.filter_taps() for name in wanted if name.endswith("resample_filter")}
    for name, value in variables.items():
        if (name_here := _name_here(name, generator, config.img_resolution)) in wanted:
            tensors[str(name_here)] = torch.from_numpy(np.array(_value_here(name, value, generator), order="C"))
    return StoredNetwork(config, tensors)
