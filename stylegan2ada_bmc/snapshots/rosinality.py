"""Where rosinality/stylegan2-pytorch keeps each of our tensors. The arithmetic is the same, so only the layout differs.

`places` is the one table that reading and writing both go by.
"""

from typing import NamedTuple

from torch import Tensor

from ..models import DiscriminatorConfig, GeneratorConfig

ROLE_KEYS = {"G": "g", "D": "d", "G_ema": "g_ema"}  # in a checkpoint, each holding a state dict
MEAN_W_KEY = "latent_avg"  # beside those, where it is stored at all: our mapping.w_avg
AUGMENT_P_KEY = "ada_aug_p"


class Place(NamedTuple):
    name: str  # in their state dict
    before: int = 0  # axes of length 1 that their tensor has in front of ours
    after: int = 0  # and behind
    gain: float = 1.0  # their values over ours

    def theirs(self, ours: Tensor) -> Tensor:
        return (ours * self.gain).reshape((1,) * self.before + ours.shape + (1,) * self.after)

    def ours(self, theirs: Tensor) -> Tensor:
        """An axis that should have length 1 and has not stays, so that the tensor is seen not to fit."""
        spare = [*range(self.before), *range(-self.after, 0)]
        if len(spare) > theirs.ndim:
            return theirs
        return theirs.squeeze(spare) / self.gain


def places(config: GeneratorConfig | DiscriminatorConfig) -> dict[str, Place]:
    """Return every tensor of their state dict, by our name for it.

    Ours that are not listed are mapping.w_avg and further copies of the filter. Their networks are unconditional,
    square and unclamped, with a `skip` generator and a `resnet` discriminator, and the caller must see to that.
    """
    return _generator_places(config) if isinstance(config, GeneratorConfig) else _discriminator_places(config)


def _alike(ours: str, theirs: str) -> dict[str, Place]:
    return {f"{ours}.{leaf}": Place(f"{theirs}.{leaf}") for leaf in ("weight", "bias")}


def _modulated(ours: str, theirs: str) -> dict[str, Place]:
    weight = {f"{ours}.weight": Place(f"{theirs}.conv.weight", before=1)}
    return weight | _alike(f"{ours}.affine", f"{theirs}.conv.modulation")


def _styled(ours: str, theirs: str, noise_index: int) -> dict[str, Place]:
    return _modulated(ours, theirs) | {
        f"{ours}.noise_strength": Place(f"{theirs}.noise.weight", before=1),
        f"{ours}.noise_const": Place(f"noises.noise_{noise_index}", before=2),
        f"{ours}.bias": Place(f"{theirs}.activate.bias"),
    }


def _to_image(ours: str, theirs: str) -> dict[str, Place]:
    return _modulated(ours, theirs) | {f"{ours}.bias": Place(f"{theirs}.bias", before=1, after=2)}


def _generator_places(config: GeneratorConfig) -> dict[str, Place]:
    found: dict[str, Place] = {}
    for index in range(config.mapping.num_layers):
        found |= _alike(f"mapping.fc{index}", f"style.{index + 1}")
    found["synthesis.b4.const"] = Place("input.input", before=1)
    found |= _styled("synthesis.b4.conv1", "conv1", 0) | _to_image("synthesis.b4.torgb", "to_rgb1")
    for index, resolution in enumerate(config.resolutions[1:]):
        block = f"synthesis.b{resolution}"
        found |= _styled(f"{block}.conv0", f"convs.{2 * index}", 2 * index + 1)
        found |= _styled(f"{block}.conv1", f"convs.{2 * index + 1}", 2 * index + 2)
        found |= _to_image(f"{block}.torgb", f"to_rgbs.{index}")
        found[f"{block}.conv0.resample_filter"] = Place(f"convs.{2 * index}.conv.blur.kernel", gain=4)
        found[f"{block}.resample_filter"] = Place(f"to_rgbs.{index}.upsample.kernel", gain=4)
    return found


def _sequence(ours: str, theirs: str, blurred: bool = False, activated: bool = True) -> dict[str, Place]:
    """A layer of their discriminator numbers its parts: a blur if it has one, the convolution, the activation."""
    parts = ["resample_filter"] if blurred else []
    parts += ["weight", "bias"] if activated else ["weight"]
    return {
        f"{ours}.{part}": Place(f"{theirs}.{index}.{'kernel' if part == 'resample_filter' else part}")
        for index, part in enumerate(parts)
    }


def _discriminator_places(config: DiscriminatorConfig) -> dict[str, Place]:
    found = _sequence(f"b{config.img_resolution}.fromrgb", "convs.0")
    for index, resolution in enumerate(config.resolutions[:0:-1], start=1):
        found |= _sequence(f"b{resolution}.conv0", f"convs.{index}.conv1")
        found |= _sequence(f"b{resolution}.conv1", f"convs.{index}.conv2", blurred=True)
        found |= _sequence(f"b{resolution}.skip", f"convs.{index}.skip", blurred=True, activated=False)
    found |= _sequence("b4.conv", "final_conv")
    return found | _alike("b4.fc", "final_linear.0") | _alike("b4.out", "final_linear.1")
