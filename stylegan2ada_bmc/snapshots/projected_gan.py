"""The FastGAN generators of autonomousvision/projected-gan. Its StyleGAN2 generators are stored as NVIDIA's are."""

import re

from torch import Tensor

from ..errors import Complaint
from ..models import outline
from ..models.fastgan import FastganConfig
from ..storage.safe_pickle import Placeholder
from .foreign import checked_config, layers_of, stand_in_noise, tensors_of, unknown_layer
from .snapshot import StoredNetwork

GENERATOR = "pg_modules.networks_fastgan.Generator"
# Several of these have no tensors, so only its class would give away a layer that a fork has changed.
_LAYER_CLASSES = re.compile(
    r"Generator|DummyMapping|FastganSynthesis(Cond)?|InitLayer|UpBlock(Big|Small)Cond|SEBlock|CCBN|NoiseInjection"
    r"|GLU|Swish|Sequential|Upsample|Conv2d|ConvTranspose2d|Linear|Embedding|BatchNorm2d|AdaptiveAvgPool2d|Sigmoid"
)
_SPECTRAL = {
    "parametrizations.weight.original": "weight_orig",
    "parametrizations.weight.0._u": "weight_u",
    "parametrizations.weight.0._v": "weight_v",
}
_LABELLED_STATISTICS = {"running_mean": "stored_mean", "running_var": "stored_var"}


def generator(module: Placeholder) -> StoredNetwork:
    layers = layers_of(module)
    for path, layer in layers.items():
        if not _LAYER_CLASSES.fullmatch(layer.class_name):
            raise unknown_layer(path, layer.class_name)
    theirs = {name.removeprefix("synthesis."): tensor for name, tensor in tensors_of(module).items()}
    first_width = theirs["init.init.0.weight_orig"].shape[1] // 2
    config = checked_config(
        FastganConfig,
        {name: module.state[name] for name in ("z_dim", "img_resolution", "img_channels")}
        | {
            "c_dim": module.state["c_dim"] if "embed.weight" in theirs else 0,
            "lite": all(layer.class_name != "NoiseInjection" for layer in layers.values()),
            "base_width": first_width // 16,
            "channel_max": max(first_width, FastganConfig.channel_max),
        },
    )
    places, tensors, used = _layer_places(config), {}, set()
    for index, (name, wanted) in enumerate(outline(config).state_dict().items()):
        if name.endswith("noise_const"):
            tensors[name] = stand_in_noise(wanted.shape, index)  # their noise is always drawn afresh
        elif name.endswith("num_batches_tracked"):
            tensors[name] = wanted.new_zeros((), device="cpu")
        elif (place := _place(name, places, config)) in theirs:
            tensors[name] = _value(name, theirs[place], config)
            used.add(place)
    # Their network of 128 pixels also has the layers for 256, which it never runs.
    spare = re.compile(r".*num_batches_tracked" + (r"|(feat|se)_256\..*" if config.img_resolution < 256 else ""))
    if strays := [name for name in theirs if name not in used and not spare.fullmatch(name)]:
        raise Complaint(f"its generator's {strays[0]} has no place in FastGAN")
    return StoredNetwork(config, tensors)


def _layer_places(config: FastganConfig) -> dict[str, str]:
    """Return their name for each of our layers."""
    places = {"start.0": "init.init.0", "start.1": "init.init.1", "finish": "to_big", "embed": "embed"}
    # The convolution, the noise and the norm of each round in a block.
    if config.c_dim:
        rounds = [("conv", "", "bn")] if config.lite else [("conv1", "noise", "bn1"), ("conv2", "noise", "bn2")]
    else:
        rounds = [("1", "", "2")] if config.lite else [("1", "2", "3"), ("5", "6", "7")]
    for block, size in enumerate(config.resolutions[1:]):
        for index, (conv, noise, norm) in enumerate(rounds):
            parts = {"": noise, ".conv": conv, ".norm.norm": norm}
            parts |= {".norm.gain": f"{norm}.gain", ".norm.offset": f"{norm}.bias"}
            places |= {f"blocks.{block}.{index}{ours}": f"feat_{size}.{part}" for ours, part in parts.items()}
        places |= {f"gates.{size}.{index}": f"se_{size}.main.{index}" for index in (1, 3)}
    return places


def _place(name: str, places: dict[str, str], config: FastganConfig) -> str:
    layer = max((layer for layer in places if name.startswith(f"{layer}.")), key=len)
    leaves = _SPECTRAL | {"noise_strength": "weight"}
    if config.c_dim and layer.startswith("blocks."):
        leaves |= _LABELLED_STATISTICS
    leaf = name.removeprefix(f"{layer}.")
    return f"{places[layer]}.{leaves.get(leaf, leaf)}"


def _value(name: str, tensor: Tensor, config: FastganConfig) -> Tensor:
    if name == "embed.weight":
        return tensor[: config.c_dim].T.contiguous()  # it has 1000 rows, however many classes there are
    return tensor.squeeze() if name.endswith("noise_strength") else tensor
