"""Grids, videos, style mixing and the projector."""

import re

import numpy as np
import pytest
import torch
from golden import GOLDEN
from helpers import refusal, succeed
from sampled import frames, picture

import stylegan2ada_bmc
from stylegan2ada_bmc.sampling import descent
from stylegan2ada_bmc.snapshots import load_snapshot, write_snapshot

each_kind = pytest.mark.parametrize("name", ["cond", "grey"])


def tool(command, name, outdir, *flags):
    network = GOLDEN / f"snapshot-ada-{name}.pkl"
    return succeed(command, f"--network={network}", f"--outdir={outdir}", "--class=1", "--device=cpu", *flags)


@each_kind
def test_generate_makes_a_grid_and_a_video(name, tmp_path):
    tool("generate", name, tmp_path, "--seeds=0,2-3", "--grid", "--video=1", "--frames=5")
    first, second, third = (picture(tmp_path / f"seed000{seed}.png") for seed in (0, 2, 3))
    expected = np.vstack([np.hstack([first, second]), np.hstack([third, 0 * third])])
    np.testing.assert_array_equal(picture(tmp_path / "grid.png"), expected)
    video = frames(tmp_path / "interpolation.mp4")
    assert len(video) == 15
    nearest = [np.argmin([np.abs(frame - image).mean() for image in (first, second, third)]) for frame in video]
    assert [nearest[frame] for frame in (0, 1, 4, 5, 9, 10, 14)] == [0, 0, 1, 1, 2, 2, 0]


@each_kind
def test_style_mixing(name, tmp_path):
    tool("style_mixing", name, tmp_path, "--rows=1,2", "--cols=5-7", "--styles=0-1", "--trunc=0.8")
    cells = [[f"{row or column}-{column or row}" for column in (0, 5, 6, 7)] for row in (0, 1, 2)]
    assert {path.stem for path in tmp_path.iterdir()} == {"grid", *cells[0][1:], *cells[1], *cells[2]}
    black = 0 * picture(tmp_path / "1-1.png")
    table = np.vstack(
        [np.hstack([black if cell == "0-0" else picture(tmp_path / f"{cell}.png") for cell in row]) for row in cells]
    )
    np.testing.assert_array_equal(picture(tmp_path / "grid.png"), table)
    G = stylegan2ada_bmc.load_generator(GOLDEN / f"snapshot-ada-{name}.pkl")
    z = torch.tensor(np.stack([np.random.RandomState(seed).randn(G.z_dim) for seed in (2, 6)]))
    row, column = G.mapping(z, torch.eye(5)[[1, 1], : G.c_dim], truncation_psi=0.8)
    image = G.synthesis(torch.cat([column[:2], row[2:]])[None], noise_mode="const")[0].permute(1, 2, 0)
    np.testing.assert_allclose(picture(tmp_path / "2-6.png"), (127.5 * image + 128).clamp(0, 255).floor(), atol=1)


def test_styles_that_the_network_lacks(tmp_path):
    line = "style_mixing", f"--network={GOLDEN}/snapshot-ada-grey.pkl", f"--outdir={tmp_path}", "--rows=1", "--cols=2"
    assert "0 to 5" in refusal(*line, "--styles=6")


@each_kind
def test_the_projector_approaches_a_picture_of_the_networks_own(name, tmp_path, pretrained):
    # The golden networks' noise is as strong as their content, and a projection is kept from matching noise.
    quiet = load_snapshot(GOLDEN / f"snapshot-ada-{name}.pkl")
    for key, tensor in quiet.networks["G_ema"].tensors.items():
        tensor *= 0.01 if key.endswith("noise_strength") else 1
    write_snapshot(quiet, tmp_path / "quiet")
    tool("generate", name, tmp_path, "--seeds=4", f"--network={tmp_path}/quiet")
    flags = (
        f"--network={tmp_path}/quiet",
        f"--target={tmp_path}/seed0004.png",
        "--num-steps=40",
        f"--metric-weights=vgg16={pretrained('vgg16.tv_in1k')}",
    )
    distances = [
        float(number) for number in re.findall(r"LPIPS (\S+)", tool("projector", name, tmp_path / "out", *flags))
    ]
    assert distances[-1] < 0.6 * distances[0]
    target, found = picture(tmp_path / "out/target.png"), picture(tmp_path / "out/proj.png")
    np.testing.assert_array_equal(target, picture(tmp_path / "seed0004.png"))
    assert found.shape == target.shape
    assert frames(tmp_path / "out/proj.mp4").shape == (40, len(target), 2 * len(target), 3)
    assert np.load(tmp_path / "out/projected_w.npz")["w"].shape == ((1, 8, 12) if name == "cond" else (1, 6, 14))


def test_the_projectors_schedule_and_noise_penalty():
    assert [descent.learning_rate(t) for t in (0, 0.025, 0.5, 0.875)] == pytest.approx([0, 0.05, 0.1, 0.05])
    stripes = torch.tensor([1.0, 1, -1, -1]).repeat(16, 4)  # alike down the columns, and alternating once halved
    assert descent.autocorrelation(stripes).item() == 1 + 0 + 1 + 1
    assert descent.autocorrelation(stripes[:1]).item() == 0  # one line has no neighbour above it
