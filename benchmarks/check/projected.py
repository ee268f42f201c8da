"""`train`, with ProjectedGAN's backbone if the cache has it, and otherwise with a random one. Nothing is downloaded."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch

from stylegan2ada_bmc.cli.train import train
from stylegan2ada_bmc.config.presets import PRESETS
from stylegan2ada_bmc.data import catalogue
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.models.backbone import find_backbone
from stylegan2ada_bmc.ops import pixels

ARCHITECTURE = str(PRESETS["projected-fastgan"]["backbone"])


@torch.no_grad()
def write_random_backbone(path: Path) -> None:
    """Its batch norms get the statistics of some pictures. With their first values the deep features would vanish."""
    torch.manual_seed(0)
    network = timm.create_model(ARCHITECTURE).train()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    faces = Dataset(catalogue.open_source("smileys"), resolution=256).load(np.arange(8))[0]
    network(pixels.to_float(torch.from_numpy(faces)))
    safetensors.torch.save_file(network.state_dict(), path)


def main(flags: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if find_backbone(ARCHITECTURE).pending_download():
            print(f"{ARCHITECTURE} is not in the cache, so its weights are random.")
            write_random_backbone(Path(folder, "random.safetensors"))
            flags = [*flags, f"--backbone={ARCHITECTURE}={folder}/random.safetensors"]
        train.main(flags, prog_name="train")


if __name__ == "__main__":
    main(sys.argv[1:])
