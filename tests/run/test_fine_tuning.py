"""--resume=NETWORK takes the network's architecture, and every layer that has a counterpart."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from golden import GOLDEN, assert_near
from helpers import last_snapshot, refusal, succeed, write_pictures
from runs import assert_same_training, contents, extend, only_run, options

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.models import build_network
from stylegan2ada_bmc.snapshots import StoredNetwork, load_snapshot, write_snapshot
from stylegan2ada_bmc.snapshots.transfer import transfer

SHORT = "--kimg=0.008", "--batch=4", "--metrics=none", "--workers=0", "--device=cpu"
RGB = GOLDEN / "snapshot-ada-rgb.pkl"


def tune(network, data, outdir, *flags):
    output = succeed("train", f"--resume={network}", f"--data={data}", f"--outdir={outdir}", *SHORT, *flags)
    return max(outdir.glob("0*")), output


def moved(role, **changes):
    """The golden network, and its weights in a network that differs so."""
    stored = load_snapshot(RGB).networks[role]
    network = build_network(replace(stored.config, **changes))
    network.load_state_dict(transfer(stored, network).tensors)
    return stored.build(), network.eval().requires_grad_(False)


def draw(G):
    return G(torch.randn(3, G.z_dim, generator=torch.Generator().manual_seed(0)), noise_mode="none")


def test_a_32_pixel_rgb_pickle_seeds_a_grey_64_pixel_run_with_no_other_flag(tmp_path):
    run, output = tune(RGB, write_pictures(tmp_path / "data", size=64, mode="L"), tmp_path / "runs")
    before, after = (load_snapshot(path).networks["G"].config for path in (RGB, last_snapshot(run)))
    assert (before.img_resolution, before.img_channels, after.img_resolution, after.img_channels) == (32, 3, 64, 1)
    assert (after.w_dim, after.channel_max, after.mapping) == (before.w_dim, before.channel_max, before.mapping)
    assert "adapted: synthesis.b4.torgb, synthesis.b8.torgb" in output
    assert "new: synthesis.b64" in output


def test_a_larger_grey_generator_begins_with_its_old_pictures():
    old, new = moved("G_ema", img_resolution=64, img_channels=1, conv_clamp=None)
    old.synthesis.apply(lambda module: setattr(module, "clamp", None))
    luma = (draw(old) * torch.tensor([0.299, 0.587, 0.114])[:, None, None]).sum(1, keepdim=True)
    assert_near(draw(new), ops.enlarge(luma, old.config.filter_taps()), 1e-5)


def test_new_transparency_begins_opaque_and_is_not_seen():
    old, new = moved("G_ema", img_channels=4)
    assert_near(draw(new)[:, :3], draw(old), 1e-6)
    assert_near(draw(new)[:, 3], torch.ones(3, 32, 32), 1e-6)
    old_D, new_D = moved("D", img_channels=4)
    assert_near(new_D(draw(new)), old_D(draw(old)), 1e-5)


def test_d_judges_grey_as_it_did_and_loses_nothing_with_its_alpha():
    old, grey = moved("D", img_channels=1)
    images = torch.randn(4, 4, 32, 32, generator=torch.Generator().manual_seed(0))
    assert_near(grey(images[:, :1]), old(images[:, :1].expand(-1, 3, -1, -1)), 1e-5)
    clear = build_network(replace(old.config, img_channels=4))
    old.load_state_dict(transfer(StoredNetwork.of(clear), old).tensors)
    images[:, 3] = 1
    assert_near(old(images[:, :3]), clear(images).detach(), 1e-5)


def test_another_start_grid_stretches_the_constant_and_keeps_the_scale_of_ds_dense_layer():
    old, new = moved("G_ema", start_grid=(7, 4))
    assert draw(new).shape == (3, 3, 32, 56)
    assert_near(new.synthesis.b4.const[:, :, ::2], old.synthesis.b4.const, 1e-6)
    stored = load_snapshot(RGB).networks["D"]
    stored.tensors["b4.fc.weight"].fill_(1)
    old, new = stored.build(), build_network(replace(stored.config, start_grid=(7, 4)))
    new.load_state_dict(transfer(stored, new).tensors)
    width = stored.config.width(4)
    assert_near(new.b4.fc(torch.ones(1, width * 28)).detach(), old.b4.fc(torch.ones(1, width * 16)), 1e-5)


def test_a_discriminator_whose_mapping_has_no_layers_is_kept_continued_and_repeated(tmp_path):
    """As in NVIDIA's conditional cifar10.pkl."""
    snapshot = load_snapshot(GOLDEN / "snapshot-tf-cond.pkl")
    D = snapshot.networks["D"].config
    D = replace(D, architecture="orig", mapping=replace(D.mapping, num_layers=0, lr_multiplier=0.1))
    source = tmp_path / "cifar10.safetensors"
    write_snapshot(replace(snapshot, networks=snapshot.networks | {"D": StoredNetwork.of(build_network(D))}), source)
    data = write_pictures(tmp_path / "data", size=D.img_resolution, classes=D.c_dim)
    run, output = tune(source, data, tmp_path / "runs", "--cond=1")
    assert "new:" not in output
    succeed("train", f"--config={run}", "--kimg=0.016", f"--outdir={tmp_path}/again")
    source.unlink()
    extend(run, 0.016)
    assert_same_training(run, only_run(tmp_path / "again"))
    found = load_snapshot(last_snapshot(run)).networks["D"].config
    assert (found.architecture, found.mapping, found.cmap_dim) == ("orig", D.mapping, D.cmap_dim)


def test_a_network_with_no_d_starts_a_new_one_and_says_so(pictures, tmp_path):
    snapshot = load_snapshot(RGB)
    write_snapshot(replace(snapshot, networks={"G_ema": snapshot.networks["G_ema"]}), tmp_path / "G.safetensors")
    run, output = tune(tmp_path / "G.safetensors", pictures, tmp_path / "runs", "--glr=1e-12")
    assert "D: all new, since the network has none" in output
    name = "synthesis.b16.conv1.weight"
    found = load_snapshot(last_snapshot(run)).networks["G"].tensors[name]
    assert_near(found, snapshot.networks["G_ema"].tensors[name], 1e-6)


@pytest.mark.parametrize("cfg", ["dcgan", "sngan", "projected-fastgan-lite"])
def test_the_family_comes_from_the_network(cfg, pictures, tmp_path, family_flags):
    flags = *family_flags(cfg), "--resolution=32", "--kimg=0.004", "--bmc-rho1=0.1", "--bmc-form=state"
    succeed("train", f"--data={pictures}", f"--outdir={tmp_path}", *flags)
    source, backbone = last_snapshot(only_run(tmp_path)), [flag for flag in flags if flag.startswith("--backbone=")]
    line = "train", f"--resume={source}", f"--data={pictures}", "--resolution=32", "--metrics=none", "-n"
    output = succeed(*line, *backbone)
    settings = json.JSONDecoder().raw_decode(output)[0]["settings"]
    assert (settings["cfg"], settings["cmax"]) == (cfg, 8)
    assert "new:" not in output
    assert f"it is of the {cfg} family. Leave out --cfg" in refusal(*line, "--cfg=stylegan2")


def test_a_flag_overrides_the_network_unless_next_to_nothing_would_fit(pictures):
    line = "train", f"--resume={RGB}", f"--data={pictures}", "--resolution=32", "--metrics=none", "-n"
    assert "left out: b32.skip, b16.skip, b8.skip" in succeed(*line, "--cfg=paper256", "--d-architecture=orig")
    assert "Next to nothing" in refusal(*line, "--cmax=3")


def test_a_requeued_job_finds_its_run_without_the_network_and_so_does_one_of_0_3_0(pictures, tmp_path):
    source = shutil.copy(RGB, tmp_path)
    run, _ = tune("auto", pictures, tmp_path / "runs", f"--start-from={source}")
    (tmp_path / RGB.name).rename(tmp_path / "aside")
    assert tune("auto", pictures, tmp_path / "runs", f"--start-from={source}", "--kimg=0.012")[0] == run
    (tmp_path / "aside").rename(source)
    stored = options(run)
    del stored["settings"]["start_layout"]
    stored["settings"]["cbase"] *= 2  # the same widths in other words, as a preset had them
    (run / "training_options.json").write_text(json.dumps(stored))
    line = "train", "--resume=auto", f"--start-from={source}", f"--data={pictures}", f"--outdir={run.parent}"
    assert f"Continuing:    {run}" in succeed(*line, *SHORT, "--kimg=0.016", "-n")


def test_a_run_that_started_from_a_run_directory_is_repeated_and_its_source_left_alone(
    finished_run, pictures, tmp_path
):
    before = contents(finished_run)
    succeed("train", f"--start-from={finished_run}", f"--data={pictures}", f"--outdir={tmp_path}", *SHORT)
    succeed("train", f"--config={only_run(tmp_path)}", f"--outdir={tmp_path}")
    assert_same_training(*tmp_path.iterdir())
    assert contents(finished_run) == before
