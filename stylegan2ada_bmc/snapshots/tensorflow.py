"""Converts the networks of the TensorFlow StyleGAN2, StyleGAN2-ADA and their forks: their options, names and layouts.

The sizes of the layers are taken from the options alone. Where the variables have other sizes, the fork's code was
changed, and perhaps its arithmetic too, so such a network is refused.
"""

import re
from typing import Any

import numpy as np
import torch

from ..errors import Complaint
from ..models import DiscriminatorConfig, GeneratorConfig, MappingConfig, outline
from .foreign import checked_config, stand_in_noise
from .snapshot import StoredNetwork

_RENAMED_OPTIONS = {
    "latent_size": "z_dim",
    "dlatent_size": "w_dim",
    "dlatent_avg_beta": "w_avg_beta",
    "label_size": "c_dim",
    "num_channels": "img_channels",
    "fmap_max": "channel_max",
    "mbstd_num_features": "mbstd_num_channels",
    "nonlinearity": "activation",
    "resample_kernel": "resample_filter",
}
_IGNORED_OPTIONS = (
    # How it is sampled or trained.
    *("truncation_psi", "truncation_cutoff", "truncation_psi_val", "truncation_cutoff_val", "randomize_noise"),
    *("style_mixing_prob", "freezeD"),
    # How it is computed.
    *("structure", "fused_modconv", "impl", "verbose"),
    # What the variables show too. Each fork has its own words for a rectangle.
    *("conditioning", "resolution", "resolution_h", "resolution_w", "min_h", "min_w", "res_log2", "init_res"),
)
# Options that can be followed only at these values.
_FIXED_OPTIONS: dict[str, tuple[Any, ...]] = {
    "fmap_decay": (1,),
    "fmap_min": (1,),
    "dtype": ("float32",),
    "normalize_latents": (True,),
    "use_attention": (False,),
    "mapping_func": ("G_mapping",),
    "synthesis_func": ("G_synthesis", "G_synthesis_stylegan2", "G_synthesis_stylegan_revised"),
}
# The ADA paper's comparison methods and eps696's pooling change only the discriminator, unless they have these values.
_PLAIN_DISCRIMINATOR = {
    "use_pagan": False,
    "use_spectral_norm": False,
    "adaptive_dropout": 0,
    "score_max": 1,
    "avg_pooling": False,
}
# The functions from before ADA, whose defaults differ.
_FIRST_RELEASE = ("G_synthesis_stylegan2", "G_synthesis_stylegan_revised", "D_stylegan2", "D_stylegan")
_LAYERS = {
    **{"Conv0_up": "conv0", "Conv0": "conv0", "Conv1": "conv1", "Conv1_down": "conv1"},
    **{"ToRGB": "torgb", "FromRGB": "fromrgb", "Skip": "skip", "Dense0": "fc"},
}
_LEAVES = {"mod_weight": "affine.weight", "mod_bias": "affine.bias"}
_LEVEL_OF_DETAIL = re.compile(r"(ToRGB|FromRGB)_lod(\d+)/")
_BLOCK = re.compile(r"(\d+)x(\d+)(?=/)")
_NOISE = re.compile(r"noise(\d+)")

Variables = dict[str, np.ndarray]


class Network:
    """Stands for dnnlib.tflib.network.Network."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state

    def variables(self) -> Variables:
        found = {name: np.array(getattr(value, "array", value), np.float32) for name, value in self.state["variables"]}
        for component in self.state.get("components", {}).values():
            found |= component.variables()
        return found

    def is_of_first_release(self) -> bool:
        body = self.state.get("components", {}).get("synthesis", self)
        return body.state.get("build_func_name") in _FIRST_RELEASE


def generator(network: Network) -> StoredNetwork:
    variables = network.variables()
    if network.state["version"] < 4 or any("/StyleMod/" in name for name in variables):
        raise Complaint("it comes from a StyleGAN before StyleGAN2")
    if "LabelConcat/weight" in variables:
        raise Complaint("it joins labels to latents as TensorFlow's StyleGAN2 did before ADA, which is not done here")
    constants = [value for name, value in variables.items() if name.endswith("/Const/const")]
    if not constants:
        raise Complaint("it has no generator of StyleGAN2")
    options = _options(network, variables)
    if options.get("w_avg_beta", 1) is None:
        options["w_avg_beta"] = 1
    w_dim = options.get("w_dim", GeneratorConfig.w_dim)
    hidden, label_width = options.pop("mapping_fmaps", None), options.pop("label_fmaps", None)
    if hidden is None and network.is_of_first_release() and w_dim != 512:
        hidden = 512
    if label_width is None and "LabelEmbed/bias" in variables and len(variables["LabelEmbed/bias"]) != w_dim:
        label_width = options.get("z_dim", GeneratorConfig.z_dim)
    mapping = {
        "num_layers": options.pop("mapping_layers", 8),
        "embed_features": label_width,
        "layer_features": hidden,
        "activation": options.pop("mapping_nonlinearity", "lrelu"),
        "lr_multiplier": options.pop("mapping_lrmul", 0.01),
    }
    options["mapping"] = checked_config(MappingConfig, mapping)
    options["start_grid"] = constants[0].shape[:1:-1]
    return _stored(checked_config(GeneratorConfig, options), variables)


def unusual_option(network: Network) -> str | None:
    """Return an option, if there is one, that makes this discriminator of a kind that is not built here."""
    given = network.state["static_kwargs"]
    return next((name for name, usual in _PLAIN_DISCRIMINATOR.items() if given.get(name, usual) != usual), None)


def discriminator(network: Network, start_grid: tuple[int, int]) -> StoredNetwork:
    variables = network.variables()
    # eps696's converter gives a discriminator its generator's options too.
    ignored = (*_PLAIN_DISCRIMINATOR, "z_dim", "w_dim")
    options = {name: value for name, value in _options(network, variables).items() if name not in ignored}
    hidden = options.pop("mapping_fmaps", None)
    mapping = {
        "num_layers": options.pop("mapping_layers", 0),
        "embed_features": hidden,
        "layer_features": hidden,
        "activation": options.get("activation", "lrelu"),
        "lr_multiplier": options.pop("mapping_lrmul", 0.1),
    }
    options.setdefault("mbstd_group_size", 4 if network.is_of_first_release() else None)
    options |= {"mapping": checked_config(MappingConfig, mapping), "cmap_dim": hidden, "start_grid": start_grid}
    return _stored(checked_config(DiscriminatorConfig, options), variables)


def _options(network: Network, variables: Variables) -> dict[str, Any]:
    """Return the options under our names, as far as a generator's and a discriminator's are alike."""
    options: dict[str, Any] = {"img_channels": 3}
    for name, value in network.state["static_kwargs"].items():
        if name in _FIXED_OPTIONS:
            if value not in _FIXED_OPTIONS[name]:
                raise Complaint(f"it was made with {name}={value}, which changes its results in a way not done here")
        elif name not in _IGNORED_OPTIONS:
            options[_RENAMED_OPTIONS.get(name, name)] = value
    options["channel_base"] = 2 * options.pop("fmap_base", 16384)
    options["img_resolution"] = 2 << len(_blocks(variables))
    if any(map(_LEVEL_OF_DETAIL.match, variables)):
        if variables.get("lod", 0) != 0:
            raise Complaint("it was saved before it had grown to its full resolution")
        options["architecture"] = "orig"
    if _skips_a_level(network):
        options["channel_base"] //= 2
    return options


def _skips_a_level(network: Network) -> bool:
    """aydao's fork counts its blocks from a start grid's longer side, so from 8 cells up each is a level narrower."""
    given = network.state["static_kwargs"]
    if "resolution_h" not in given or "resolution_w" not in given:
        return False
    sides = given["resolution_h"], given["resolution_w"]
    return max(sides) // np.gcd(*sides) >= 8


def _blocks(variables: Variables) -> dict[str, int]:
    """Return our resolution for each block's scope. The forks name those of a rectangle in different ways."""
    sides = {match[0]: int(match[1]) for match in map(_BLOCK.match, variables) if match}
    return {scope: 4 << level for level, scope in enumerate(sorted(sides, key=sides.__getitem__))}


def _name_here(name: str, blocks: dict[str, int], generator: bool) -> str | None:
    if name == "dlatent_avg":
        return "mapping.w_avg"
    if match := re.fullmatch(r"(?:LabelEmbed|(?:Dense|Mapping)(\d+))/(\w+)", name):
        return f"mapping.{'embed' if match[1] is None else f'fc{match[1]}'}.{match[2]}"
    if name.startswith("Output/"):
        return name.replace("Output/", "b4.out.")
    if name.endswith("/Const/const"):
        return "synthesis.b4.const"
    scope, _, rest = _LEVEL_OF_DETAIL.sub(rf"{[*blocks][-1]}/\1/", name).partition("/")
    layer, _, leaf = rest.partition("/")
    layers = _LAYERS | {"Conv": "conv1" if generator else "conv"}
    if scope not in blocks or layer not in layers:
        return None
    return f"{'synthesis.' if generator else ''}b{blocks[scope]}.{layers[layer]}.{_LEAVES.get(leaf, leaf)}"


def _value_here(name: str, value: np.ndarray, generator: bool) -> np.ndarray:
    if name.endswith("mod_bias"):
        return value + 1
    if name.endswith("weight"):
        if value.ndim == 2:
            return value.T
        upsamples = generator and name.endswith(("Conv0_up/weight", "Skip/weight"))
        return (value[::-1, ::-1] if upsamples else value).transpose(3, 2, 0, 1)
    return value[0] if name.endswith("const") else value


def _is_unused(name: str, value: np.ndarray) -> bool:
    """Whether it is a counter outside every layer, such as `lod` or `epochs`, or served while the network grew."""
    level = _LEVEL_OF_DETAIL.match(name)
    return int(level[2]) > 0 if level else "/" not in name and value.ndim == 0


def _stored(config: GeneratorConfig | DiscriminatorConfig, variables: Variables) -> StoredNetwork:
    generator, blocks, wanted = isinstance(config, GeneratorConfig), _blocks(variables), outline(config).state_dict()
    # The filters are not variables there.
    tensors = {name: config.filter_taps() for name in wanted if name.endswith("resample_filter")}
    tensors |= _noise(variables, {name: value.shape for name, value in wanted.items() if name.endswith("noise_const")})
    for name, value in variables.items():
        if _is_unused(name, value) or _NOISE.fullmatch(name):
            continue
        if (name_here := _name_here(name, blocks, generator)) not in wanted:
            raise Complaint(f"its variable {name} has no place in a StyleGAN2 network with its options")
        tensors[str(name_here)] = torch.from_numpy(np.array(_value_here(name, value, generator), order="C"))
    return StoredNetwork(config, tensors)


def _noise(variables: Variables, wanted: dict[str, torch.Size]) -> dict[str, torch.Tensor]:
    """aydao's fork stores square planes even for a rectangle, and so can draw that only with fresh noise."""
    planes = {}
    for index, (name, shape) in enumerate(wanted.items()):
        if (stored := variables.get(f"noise{index}")) is not None:
            fits = stored.shape[2:] == shape
            planes[name] = torch.tensor(stored[0, 0]) if fits else stand_in_noise(shape, index)
    return planes
