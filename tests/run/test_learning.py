"""The whole trainer, from its command, learns."""

import numpy as np
import torch
from helpers import succeed

import stylegan2ada_bmc
from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.ops import pixels


def sliced_distance(one, other):
    """The Wasserstein distance between two sets of images, as a mean over random directions."""
    directions = torch.randn(one[0].numel(), 256, generator=torch.Generator().manual_seed(0))
    one, other = ((images.flatten(1) @ directions).sort(0).values for images in (one, other))
    return float((one - other).abs().mean())


def test_the_demos_samples_come_closer_to_the_data_than_the_datas_own_mean_is(tmp_path):
    flags = "--cfg=demo --resolution=8 --cmax=16 --kimg=8 --tick=8 --seed=0 --device=cpu"
    succeed("train", *flags.split(), f"--outdir={tmp_path}")
    reals = pixels.to_float(torch.from_numpy(Dataset(open_source("smileys"), resolution=8).load(np.arange(1024))[0]))
    z = torch.randn(1024, 32, generator=torch.Generator().manual_seed(0))
    first, last = (
        sliced_distance(stylegan2ada_bmc.load_generator(path)(z, None, noise_mode="const").clamp(-1, 1), reals)
        for path in sorted(tmp_path.glob("*/network-snapshot-*"))
    )
    collapsed = sliced_distance(reals.mean(0).expand_as(reals), reals)  # the best that one picture can do
    assert last < min(first, collapsed) / 2
