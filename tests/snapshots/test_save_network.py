"""Saving a network that was edited in Python."""

import pytest
import torch
from exported_networks import discriminator, disturbed, generator, inputs
from golden import GOLDEN

import legacy
from stylegan2ada_bmc import InputError, load_generator, save_network
from stylegan2ada_bmc.models import fastgan
from stylegan2ada_bmc.snapshots import load_snapshot


@pytest.mark.parametrize("name", ["edited.safetensors", "edited.pkl"])
def test_an_edited_generator_keeps_its_images(name, tmp_path):
    G = generator(c_dim=2, start_grid=(3, 2))
    G.synthesis.b8 = generator(c_dim=2, start_grid=(3, 2), w_avg_beta=0.9).synthesis.b8
    G.synthesis.b8.conv1.weight.neg_()
    path = save_network(G.requires_grad_(), str(tmp_path / name), class_names=["cat", "猫"])
    assert torch.equal(load_generator(path)(*inputs(G), noise_mode="const"), G(*inputs(G), noise_mode="const"))
    assert load_snapshot(path).options["class_names"] == ["cat", "猫"]


def test_another_family_inside_the_compilers_wrapper(tmp_path):
    G = disturbed(fastgan.FastganConfig(img_resolution=8, img_channels=3, channel_max=4))
    found = load_generator(save_network(torch.compile(G, backend="eager"), tmp_path / "net.safetensors"))
    torch.testing.assert_close(found.state_dict(), G.state_dict(), rtol=0, atol=0)


def test_what_legacy_returns_is_saved_whole(tmp_path):
    source = GOLDEN / "snapshot-ada-cond.pkl"
    with source.open("rb") as file:
        after = load_snapshot(save_network(legacy.load_network_pkl(file), tmp_path / "net.safetensors"))
    before = load_snapshot(source)
    for role in ("G", "D", "G_ema"):
        torch.testing.assert_close(after.networks[role].tensors, before.networks[role].tensors, rtol=0, atol=0)
    assert after.augment_p == before.augment_p
    assert after.options["training_set_kwargs"] == before.options["training_set_kwargs"] | {"path": ""}


def test_a_file_is_replaced_only_when_told_to(tmp_path):
    path = tmp_path / "net.pkl"
    path.write_text("a week's work")
    with pytest.raises(InputError, match="overwrite=True"):
        save_network(generator(), path)
    assert path.read_text() == "a week's work"
    assert load_generator(save_network(generator(), path, overwrite=True)).z_dim == 6


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda block: block.const.fill_(torch.nan), "b4.const has NaN"),
        (lambda block: block.const.resize_(8, 4, 6), r"b4.const is \[8, 4, 6\]"),
        (lambda block: block.register_forward_hook(print), "b4 has a hook"),
        (lambda block: setattr(block, "forward", print), "b4 has another forward"),
        (lambda block: setattr(block.torgb, "clamp", 1), "torgb has another clamp"),
        (lambda block: block.add_module("extra", torch.nn.ReLU()), "extra is a ReLU"),
        (lambda block: delattr(block, "torgb"), "torgb was removed"),
    ],
)
def test_an_edit_that_a_file_would_lose_is_refused(edit, cause, tmp_path):
    G = generator()
    edit(G.synthesis.b4)
    with pytest.raises(InputError, match=cause):
        save_network(G, tmp_path / "net.safetensors")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("network", "options", "cause"),
    [
        (discriminator, {}, "G_ema must be a generator"),
        (lambda: generator().synthesis, {}, "not a Synthesis"),
        (lambda: {"G": generator()}, {}, "under G_ema"),
        (generator, {"class_names": ["cat"]}, "0 classes"),
        (generator, {"checkout": "stylegan4"}, "stylegan4"),
    ],
)
def test_other_things_are_refused(network, options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        save_network(network(), tmp_path / "net.pkl", **options)
