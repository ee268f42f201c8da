"""Tiny generators of any shape, what they should draw, and readers of what the commands wrote."""

import numpy as np
import torch
from PIL import Image

from stylegan2ada_bmc.models import GeneratorConfig, MappingConfig, build_network
from stylegan2ada_bmc.snapshots import Snapshot, StoredNetwork, write_snapshot

NAMES = ["cat", "dog, small", "<img src=x onerror=document.title=1>${1+1}{{a}}"]
CLASSES = {"class_names": NAMES, "class_counts": [1, 1, 1]}


def tiny_network(path, seed=0, options=None, **fields):
    """Writes an untrained StyleGAN2 generator, 16x16 unless told otherwise, that seldom leaves [-1, 1]."""
    defaults = dict(img_resolution=16, img_channels=3, channel_max=8, z_dim=8, w_dim=8)
    config = GeneratorConfig(**defaults | fields, mapping=MappingConfig(num_layers=2))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = StoredNetwork.of(build_network(config))
    for name, tensor in network.tensors.items():
        if name.endswith("torgb.weight"):
            tensor *= 0.2
        if name.endswith("noise_strength"):
            tensor += 0.02
    write_snapshot(Snapshot({"G_ema": network}, options=options or {}), path)
    return path


def styles(G, seed, label=None, trunc=1):
    z = torch.from_numpy(np.random.RandomState(seed).randn(1, G.z_dim))
    return G.mapping(z, None if label is None else torch.tensor([label]), trunc)


def drawn(G, ws):
    """[H, W, C], as `picture` gives it."""
    image = G.synthesis(ws, noise_mode="const")[0].permute(1, 2, 0)
    return (127.5 * image + 128).clamp(0, 255).floor().int().numpy()


def picture(path):
    with Image.open(path) as image:
        return np.atleast_3d(image).astype(int)


def cells(path, height, width):
    """A grid's pictures, [row, column, H, W, C]."""
    grid = picture(path)
    return grid.reshape(-1, height, grid.shape[1] // width, width, grid.shape[2]).swapaxes(1, 2)


def frames(path):
    import imageio_ffmpeg

    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.stack([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]).astype(int)


def closest(image, candidates):
    return int(np.argmin([np.abs(image - candidate).mean() for candidate in candidates]))
