"""Rectangles and transparency, from the data to the scores."""

import numpy as np
import pytest
import torch
from golden import assert_near
from helpers import last_snapshot, records, refusal, succeed, train
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from runs import assert_same_training, extend

import stylegan2ada_bmc as gan
from stylegan2ada_bmc.augment import PIPELINES, AugmentPipe, diffaugment
from stylegan2ada_bmc.augment.draws import draw
from stylegan2ada_bmc.config.shape import Size
from stylegan2ada_bmc.ops import pixels

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def sprites(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("sprites"), np.random.default_rng(0)
    for index in range(12):
        coarse = Image.fromarray(rng.integers(0, 256, (3, 3, 4), np.uint8))
        coarse.resize((20, 12), Image.Resampling.BICUBIC).save(folder / f"{index}.png")
    return folder


@pytest.mark.parametrize(
    ("size", "grid", "resolution"),
    [
        ("768x512", "6x4", 512),
        ("640x384", "5x3", 512),
        (96, "3x3", 128),
        ("40x24", "5x3", 32),
        ("512x1024", "2x4", 1024),
    ],
)
def test_start_grids(size, grid, resolution):
    assert (str(Size.of(size).start_grid), Size.of(size).resolution) == (grid, resolution)


@given(st.integers(4, 5000), st.integers(4, 5000))
def test_the_advice_works_and_a_size_that_works_is_its_own_nearest(width, height):
    nearest = Size(width, height).nearest_trainable()
    assert (nearest[0] == (width, height)) == Size(width, height).is_trainable
    for size in nearest:
        assert max(size.start_grid) <= 16
        assert size == tuple(side * size.resolution // 4 for side in size.start_grid)


def test_an_rgba_rectangle_trains_continues_and_is_scored_alike_afterwards(sprites, tmp_path, resnet_flag):
    flags = "--alpha=1", "--nf-lambda=1", "--aug=fixed", "--p=0.8", "--augpipe=bgcfnc", "--mirror=1"
    scored = "--metrics=fd_resnet18", "--metric-samples=10", resnet_flag
    whole = train(sprites, tmp_path / "whole", *flags, *scored, "--kimg=0.016")
    parts = train(sprites, tmp_path / "parts", *flags, "--kimg=0.008")
    extend(parts, 0.016)
    assert_same_training(whole, parts)
    for name in ("reals.png", "fakes_init.png"):
        grid = Image.open(whole / name)
        assert (grid.mode, grid.size) == ("RGBA", (4 * 20, 4 * 12))
    G = gan.load_generator(last_snapshot(whole))
    assert G(torch.zeros(1, G.z_dim)).shape == (1, 4, 12, 20)
    (record,) = records(succeed("calc_metrics", f"--network={last_snapshot(parts)}", *scored))
    assert record["results"]["fd_resnet18"] == pytest.approx(gan.Run(whole).scores["fd_resnet18"][0.016])


@pytest.mark.parametrize("cfg", ["dcgan", "resnet", "sngan", "projected-fastgan"])
def test_the_other_families_refuse_a_rectangle_before_any_work(cfg, sprites, tmp_path, family_flags):
    line = "train", f"--data={sprites}", f"--outdir={tmp_path}/runs", *family_flags(cfg), "--alpha=1"
    assert "only StyleGAN2 draws 20x12 pictures" in refusal(*line)
    assert not (tmp_path / "runs").exists()
    if cfg.startswith("projected"):
        assert "sees no transparency" in refusal(*line, "--resolution=32")
    else:
        succeed(*line, "--resolution=8", "--kimg=0.004")


def test_a_rectangle_gets_half_turns_and_no_quarter_turns():
    def turns(height, width):
        drawn = draw(["rotate90"], torch.tensor(1.0), torch.Size([200, 3, height, width]), torch.Generator())
        return set(drawn["rotate90"].tolist())

    assert (turns(8, 8), turns(8, 12)) == ({0, 1, 2, 3}, {0, 2})


def test_colour_augmentations_leave_alpha_alone_and_moves_take_it_along():
    images = torch.rand(8, 3, 12, 20, generator=torch.Generator().manual_seed(0))
    with_alpha = torch.cat([images, images[:, :1]], 1)

    def augment(pipe, images):
        return AugmentPipe(PIPELINES[pipe], 1)(images, torch.Generator().manual_seed(1))

    assert torch.equal(augment("color", with_alpha), torch.cat([augment("color", images), images[:, :1]], 1))
    assert_near(augment("bg", with_alpha)[:, 3], augment("bg", images)[:, 0], 1e-6)


def test_diffaugment_moves_a_rectangle_by_each_sides_own_share():
    drawn = diffaugment.draw(400, 16, 40, torch.Generator().manual_seed(0), CPU)
    assert drawn["shift"].abs().amax(0).flatten().tolist() == [2, 5]
    drawn |= {"shift": torch.zeros_like(drawn["shift"]), "centre": torch.full_like(drawn["centre"], 8)}
    alpha = diffaugment.apply(torch.ones(400, 4, 16, 40), drawn)[:, 3]
    assert alpha.sum((1, 2)).unique().tolist() == [16 * 40 - 3 * 8]


def test_compositing_agrees_with_pillow():
    rgba = torch.randint(256, (4, 16, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    picture = Image.fromarray(rgba.permute(1, 2, 0).numpy())
    expected = np.asarray(Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture))[:, :, :3]
    assert np.abs(pixels.on_white(rgba).permute(1, 2, 0).numpy() - expected.astype(int)).max() <= 1
