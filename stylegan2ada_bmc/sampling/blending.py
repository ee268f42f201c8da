"""A generator with one network's coarse blocks and another's fine ones (Pinkney and Adler, 2020)."""

import logging
import os
from dataclasses import replace
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from ..config.shape import COLOURS, Size
from ..errors import InputError
from ..models import GeneratorConfig
from ..snapshots import Snapshot, StoredNetwork, load_snapshot, write_snapshot
from ..snapshots.locate import find_file
from ..snapshots.snapshot import CLASS_OPTIONS

log = logging.getLogger(__name__)

_LEAST_KINSHIP = 0.2  # the cosine of two networks' weights; independent ones have about 0


def blend(
    coarse: str | Path,
    fine: str | Path,
    resolution: int | str,
    dest: str | Path,
    *,
    share: float = 1.0,
    overwrite: bool = False,
) -> Path:
    """Write a generator that is `coarse` up to the block of that resolution, and `fine` above it. Returns its file.

    One network should be fine-tuned from the other. The mapping and the classes are `coarse`'s. With a `share` below 1,
    the upper blocks' weights go only so far from `coarse`'s towards `fine`'s.
    """
    dest = Path(dest).expanduser()
    if not 0 <= share <= 1:
        raise InputError(f"--share must be from 0 to 1, not {share}.")
    _check_dest(dest, [coarse, fine], overwrite)
    snapshot = load_snapshot(coarse)
    lower, upper = snapshot.networks["G_ema"], load_snapshot(fine).networks["G_ema"]
    for location, network in ((coarse, lower), (fine, upper)):
        if not isinstance(network.config, GeneratorConfig):
            raise InputError(f"{location} has no blocks to blend: it is not a StyleGAN2.")
    _check_alike(lower.config, upper.config)
    last = _block_named(resolution, lower.config)
    prefixes = tuple(f"synthesis.b{block}." for block in lower.config.resolutions if block > last)
    taken = {name: tensor for name, tensor in upper.tensors.items() if name.startswith(prefixes)}
    if _kinship(lower.tensors, taken) < _LEAST_KINSHIP:
        log.warning("Neither network seems to be fine-tuned from the other, so their blend may draw only blotches.")
    tensors = lower.tensors | {name: _between(name, lower.tensors[name], taken[name], share) for name in taken}
    # Float16, and the clamp that it needs, concern the upper blocks.
    config = replace(lower.config, num_fp16_res=upper.config.num_fp16_res, conv_clamp=upper.config.conv_clamp)
    options = {key: snapshot.options[key] for key in CLASS_OPTIONS if key in snapshot.options}
    write_snapshot(Snapshot({"G_ema": StoredNetwork(config, tensors)}, options=options), dest)
    log.info(f"Wrote {dest}: up to {config.size_at(last)} it is {coarse}, and above that {fine}.")
    return dest


def _check_dest(dest: Path, sources: list[str | Path], overwrite: bool) -> None:
    if dest.suffix != ".safetensors":
        raise InputError(f"--dest={dest} must end in .safetensors: `export` makes other formats of it.")
    for source in map(find_file, sources):
        if dest.exists() and source.exists() and dest.samefile(source):
            raise InputError(f"--dest={dest} is one of the networks to blend.")
    if os.path.lexists(dest) and not overwrite:
        raise InputError(f"{dest} exists: choose another --dest, or replace it with --overwrite.")


def _traits(config: GeneratorConfig) -> dict[str, object]:
    return {
        "sizes": config.size,
        "start grids": config.size_at(4),
        "colours": COLOURS.get(config.img_channels, config.img_channels),
        "blocks' widths": [config.width(block) for block in config.resolutions],
        "widths of w": config.w_dim,
        "architectures": config.architecture,
        "activations": config.activation,
        "resampling filters": list(map(float, config.resample_filter)),
        "uses of noise": config.use_noise,
    }


def _check_alike(coarse: GeneratorConfig, fine: GeneratorConfig) -> None:
    for (trait, one), other in zip(_traits(coarse).items(), _traits(fine).values(), strict=True):
        if one != other:
            raise InputError(f"The two networks cannot be blended: their {trait} are {one} and {other}.")


def _block_named(resolution: int | str, config: GeneratorConfig) -> int:
    """A block is named by its size or its width. Above the last there would be nothing to take."""
    blocks = config.resolutions[:-1]
    for block in blocks:
        size: Size = config.size_at(block)
        if str(resolution).lower() in (str(size), str(size.width)):
            return block
    if not blocks:
        raise InputError("The networks have one block each, so there is nothing to blend.")
    sizes = ", ".join(str(config.size_at(block)) for block in blocks)
    raise InputError(f"--resolution={resolution} is not one of the blocks at which these networks can meet: {sizes}.")


def _kinship(lower: dict[str, Tensor], taken: dict[str, Tensor]) -> float:
    names = [name for name in taken if name.endswith(("conv0.weight", "conv1.weight"))]
    return max(F.cosine_similarity(lower[name].flatten(), taken[name].flatten(), 0).item() for name in names)


def _between(name: str, lower: Tensor, upper: Tensor, share: float) -> Tensor:
    if name.endswith("noise_const"):  # the mean of two noises would be weaker than either
        return upper if share > 0.5 else lower
    return lower.lerp(upper, share)
