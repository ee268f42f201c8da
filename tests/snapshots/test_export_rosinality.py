"""Checkpoints for rosinality/stylegan2-pytorch."""

import os
from pathlib import Path

import pytest
import torch
from exported_networks import discriminator, generator, inputs, saved
from golden import assert_near
from helpers import in_checkout, refusal, succeed

from stylegan2ada_bmc import load_generator
from stylegan2ada_bmc.models import MappingConfig

THEIR_WIDTHS = {"img_resolution": 8, "channel_base": 16384, "channel_max": 512}


def export(folder, *networks):
    return succeed("export", f"--network={saved(folder / 'net', *networks)}", f"--dest={folder}/net.pt")


@pytest.mark.parametrize(("depth", "their_depth"), [(2, 8), (3, 3)])
def test_a_small_generator_is_filled_out_and_keeps_its_images(depth, their_depth, tmp_path):
    G = generator(img_resolution=8, mapping=MappingConfig(num_layers=depth, lr_multiplier=0.1))
    output = export(tmp_path, G, discriminator(img_resolution=8))
    assert f"Generator(8, 6, {their_depth}, channel_multiplier=1)" in output
    assert "D is left out" in output
    checkpoint = torch.load(tmp_path / "net.pt", weights_only=True)
    assert checkpoint["g_ema"]["convs.1.conv.weight"].shape == (1, 512, 512, 3, 3)
    found = load_generator(tmp_path / "net.pt")(*inputs(G), 0.7, noise_mode="const")
    assert_near(found, G(*inputs(G), 0.7, noise_mode="const"), 1e-4)


USE_THERE = """
import sys, torch, torch.utils.cpp_extension
torch.utils.cpp_extension.load = lambda *_, **__: None  # their CUDA kernels, which a CPU does not use
import model
checkpoint, z = torch.load(sys.argv[1]), torch.load(sys.argv[2])
G, D = model.Generator(8, 6, 8, channel_multiplier=1), model.Discriminator(8, channel_multiplier=1)
G.load_state_dict(checkpoint["g"])
G.load_state_dict(checkpoint["g_ema"])
D.load_state_dict(checkpoint["d"])
images, _ = G([z], truncation=0.7, truncation_latent=checkpoint["latent_avg"], randomize_noise=False)
torch.save((images, D(images)), sys.argv[2])
"""


@pytest.mark.skipif("ROSINALITY_CHECKOUT" not in os.environ, reason="ROSINALITY_CHECKOUT is not set")
def test_their_code_gives_our_images_and_logits(tmp_path):
    G, D = generator(img_resolution=8, conv_clamp=256), discriminator(**THEIR_WIDTHS)
    export(tmp_path, G, D)
    z, _ = inputs(G)
    torch.save(z, tmp_path / "io.pt")
    in_checkout(Path(os.environ["ROSINALITY_CHECKOUT"]), "-c", USE_THERE, tmp_path / "net.pt", tmp_path / "io.pt")
    images, logits = torch.load(tmp_path / "io.pt")
    assert_near(images, G(z, None, 0.7, noise_mode="const"), 1e-4)
    assert_near(logits, D(images), 1e-4)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"start_grid": (3, 2)}, "draws 12x8 pictures"),
        ({"img_channels": 4}, "4 channel"),
        ({"c_dim": 2}, "is conditional"),
        ({"architecture": "orig"}, "orig architecture"),
        ({"z_dim": 5}, "differ in width"),
        ({"img_resolution": 4, "channel_base": 4096, "channel_max": 513}, "513 channels at 4 pixels"),
        ({"img_resolution": 4, "conv_clamp": 0.5}, "does not clamp"),
    ],
)
def test_a_network_that_their_code_cannot_be_is_refused(fields, cause, tmp_path):
    source = saved(tmp_path / "net", generator(**fields))
    assert cause in refusal("export", f"--network={source}", f"--dest={tmp_path}/net.pt")
    assert list(tmp_path.iterdir()) == [source]
