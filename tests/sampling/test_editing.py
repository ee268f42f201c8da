"""Projecting folders, principal directions, blends and nearest training pictures."""

import csv
import io
import re
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import last_snapshot, refusal, succeed, train, write_pictures
from PIL import Image
from sampled import CLASSES, cells, closest, drawn, frames, picture, styles, tiny_network
from tqdm import tqdm

from stylegan2ada_bmc import load_generator, sampling
from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.sampling import neighbours
from stylegan2ada_bmc.snapshots import load_snapshot, write_snapshot


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return tiny_network(tmp_path_factory.mktemp("network") / "net")


@pytest.fixture(scope="module")
def vgg(pretrained, tmp_path_factory):
    """VGG16 without its dense layers, which LPIPS does not use and which are slow to read."""
    with safetensors.safe_open(pretrained("vgg16.tv_in1k"), "pt") as file:
        tensors = {name: file.get_tensor(name) for name in list(file.keys()) if name.startswith("features.")}
    path = tmp_path_factory.mktemp("weights") / "vgg16.safetensors"
    safetensors.torch.save_file(tensors, path)
    return {"vgg16": str(path)}


def line(command, network, outdir, *flags):
    return command, f"--network={network}", f"--outdir={outdir}", "--device=cpu", *flags


def save(pixels, path):
    path.parent.mkdir(exist_ok=True, parents=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def test_a_folder_of_transparent_rectangles_is_projected_in_one_batch(tmp_path, vgg):
    network = tiny_network(tmp_path / "net", start_grid=(6, 4), img_channels=4)
    G, out = load_generator(network), tmp_path / "out"
    targets = {"a.png": "a.png", "a.tiff": "a.tiff", "more/b.png": "more/b"}
    for seed, name in enumerate(targets):
        save(drawn(G, styles(G, seed)), tmp_path / "in" / name)
    flags = f"--target={tmp_path}/in", "--space=w+", "--num-steps=16", f"--metric-weights=vgg16={vgg['vgg16']}"
    succeed(*line("projector", network, out, *flags))
    together = np.load(out / "projected_w.npz")["w"]
    assert together.shape == (3, 6, 8)
    assert together.std(1).min() > 0
    wanted = [picture(tmp_path / "in" / name) for name in targets]
    for row, folder in enumerate(targets.values()):
        np.testing.assert_array_equal(picture(out / folder / "target.png"), wanted[row])
        np.testing.assert_array_equal(np.load(out / folder / "projected_w.npz")["w"][0], together[row])
        assert closest(picture(out / folder / "proj.png"), wanted) == row
    assert frames(out / "more/b/proj.mp4").shape == (16, 16, 48, 3)


def test_a_projection_depends_on_no_other_picture_and_spares_the_sampler(network, tmp_path, vgg):
    sampler = sampling.Sampler(network, device="cpu")
    files = sampling.generate(sampler, [0, 1], tmp_path / "in")
    files = [file.rename(file.with_name(name)) for file, name in zip(files, ["...png", "b.png"], strict=True)]
    before = sampler.render(sampler.styles(0))
    quick = {"num_steps": 4, "save_video": False, "metric_weights": vgg}
    both = sampling.project(sampler, tmp_path / "in", tmp_path / "both", **quick)
    alone = sampling.project(sampler, files[1], tmp_path / "alone", **quick)
    torch.testing.assert_close(both[1:], alone, atol=1e-3, rtol=0)
    assert (both[0] - both[1]).abs().max() > 0.05
    assert (both == both[:, :1]).all()
    assert {path.name for path in (tmp_path / "both").iterdir()} == {"...png", "b", "projected_w.npz"}
    assert sampler.render(sampler.styles(0)).equal(before)


def test_a_target_is_fitted_as_the_run_fitted_its_pictures(tmp_path, vgg):
    wide = np.zeros((16, 32, 3))
    wide[:, :4] = 255, 0, 0
    save(wide, tmp_path / "wide.png")
    for fit in ("crop", "pad"):
        sampler = sampling.Sampler(tiny_network(tmp_path / fit, options={"settings": {"fit": fit}}), device="cpu")
        sampling.project(sampler, tmp_path / "wide.png", tmp_path, num_steps=1, save_video=False, metric_weights=vgg)
        assert (picture(tmp_path / "target.png")[8, 0, 0] > 200) == (fit == "pad")


def test_a_folders_faults_are_found_before_any_work(network, tmp_path):
    (tmp_path / "in").mkdir()
    project = line("projector", network, tmp_path / "out", f"--target={tmp_path}/in")
    assert "holds no pictures" in refusal(*project)
    write_pictures(tmp_path / "in", 2)
    (tmp_path / "in/last.png").write_text("no picture")
    assert "last.png cannot be read" in refusal(*project)
    assert not (tmp_path / "out").exists()


def test_directions_are_the_principal_components_of_w(network):
    found = sampling.principal_directions(sampling.Sampler(network, trunc=0.5, device="cpu"))
    fresh = load_generator(network).mapping(torch.randn(40_000, 8, generator=torch.Generator().manual_seed(0)), None)
    along = (fresh[:, 0] - found.mean) @ found.vectors.T / found.deviations
    torch.testing.assert_close(along.T @ along / len(along), torch.eye(8), atol=0.06, rtol=0)
    torch.testing.assert_close(found.vectors @ found.vectors.T, torch.eye(8))
    assert (found.deviations.diff() < 0).all()
    assert (found.vectors.amax(1) == found.vectors.abs().amax(1)).all()


def test_moving_along_directions(network, tmp_path):
    flags = "--seeds=2", "--directions=3,0", "--steps=3", "--distance=3", "--styles=0-3", "--video", "--frames=4"
    succeed(*line("directions", network, tmp_path, *flags))
    G, stored = load_generator(network), np.load(tmp_path / "directions.npz")

    def moved(*moves):
        ws = styles(G, 2)
        for number, distance in moves:
            ws[:, :4] += distance * stored["deviations"][number] * torch.from_numpy(stored["vectors"][number])
        return drawn(G, ws)

    table = [[moved((number, distance)) for distance in (-3, 0, 3)] for number in (3, 0)]
    np.testing.assert_allclose(cells(tmp_path / "directions-seed0002.png", 16, 16), table, atol=1)
    swing = frames(tmp_path / "directions-seed0002.mp4")[:, :, 16:]
    assert [closest(frame, table[1]) for frame in swing] == [1, 2, 1, 0]
    generate = line("generate", network, tmp_path, "--seeds=2", "--styles=0-3")
    succeed(*generate, "--move=0:2,1:-1.5")
    np.testing.assert_allclose(picture(tmp_path / "seed0002.png"), moved((0, 2), (1, -1.5)), atol=1)
    for flag, cause in (("--move=8:1", "0 to 7"), ("--move=1", "a distance"), ("--move=0:inf", "not finite")):
        assert cause in refusal(*generate, flag)
    assert "give --move" in refusal(*generate)


def test_a_blend_has_each_networks_blocks(tmp_path):
    coarse = tiny_network(tmp_path / "coarse", options=CLASSES, c_dim=3, start_grid=(6, 4))
    tuned = load_snapshot(coarse)
    for tensor in tuned.networks["G_ema"].tensors.values():
        tensor += 0.1
    write_snapshot(tuned, tmp_path / "fine")
    dest = tmp_path / "blend.safetensors"
    blend = "blend", f"--coarse={coarse}", f"--fine={tmp_path}/fine", f"--dest={dest}"
    assert "6x4, 12x8." in refusal(*blend, "--resolution=24")
    assert "fine-tuned" not in succeed(*blend, "--resolution=12x8")
    G, expected = load_generator(dest), load_generator(coarse)
    expected.synthesis.b16 = load_generator(tmp_path / "fine").synthesis.b16
    np.testing.assert_array_equal(drawn(G, styles(G, 0, [1, 0, 0])), drawn(expected, styles(expected, 0, [1, 0, 0])))
    assert sampling.Sampler(dest, "cat", device="cpu").labels[0].number == 0
    assert "--overwrite" in refusal(*blend, "--resolution=6")
    succeed(*blend, "--resolution=6", "--share=0.25", "--overwrite")
    torch.testing.assert_close(load_generator(dest).synthesis.b8.conv0.bias, torch.full([8], 0.025))
    assert "one of the networks" in refusal(*blend, f"--fine={dest}", "--resolution=6", "--overwrite")


def test_networks_that_do_not_blend(network, tmp_path):
    blend = "blend", f"--coarse={network}", f"--dest={tmp_path}/blend.safetensors", "--resolution=8"
    grey = tiny_network(tmp_path / "grey", img_channels=1)
    assert "colours are RGB and grey" in refusal(*blend, f"--fine={grey}")
    assert "fine-tuned" in succeed(*blend, f"--fine={tiny_network(tmp_path / 'stranger', seed=1)}")


@pytest.mark.parametrize("by", ["pixels", "lpips"])
def test_nearest_finds_the_samples_that_are_training_pictures(by, tmp_path, vgg, monkeypatch):
    monkeypatch.setattr(neighbours, "_BATCH", 5)
    monkeypatch.setattr(neighbours, "_QUERIES_AT_ONCE", 4)
    options = {"training_set_kwargs": {"xflip": True}}
    network = tiny_network(tmp_path / "net", options=options)
    G, data = load_generator(network), write_pictures(tmp_path / "data", 5, size=20, classes=0)
    copies = [drawn(G, styles(G, seed)) for seed in (0, 1)]
    save(copies[0], data / "=copy.png")
    save(copies[1][:, ::-1], data / "flipped.png")
    flags = "--seeds=0-2", f"--by={by}", "--neighbours=2", f"--metric-weights=vgg16={vgg['vgg16']}"
    assert "give --data" in refusal(*line("nearest", network, tmp_path, *flags))
    succeed(*line("nearest", network, tmp_path, *flags, f"--data={data}"))
    with (tmp_path / "nearest.csv").open() as file:
        table = list(csv.DictReader(file))
    assert [row["rank"] for row in table] == ["1", "2"] * 3
    found = [(row["sample"], row["training_picture"], row["mirrored"]) for row in table[:4:2]]
    assert found == [("seed0000", "'=copy.png", "0"), ("seed0001", "flipped.png", "1")]
    distances = [float(row["distance"]) for row in table]
    assert max(distances[0], distances[2]) < 1e-3 * min(distances[1], *distances[3:])
    np.testing.assert_array_equal(cells(tmp_path / "nearest.png", 16, 16)[:2, :2], [[copy] * 2 for copy in copies])


def test_nearest_knows_the_runs_data_and_how_far_apart_its_pictures_are(tmp_path):
    for level in (0, 10, 30, 60, 100, 150, 210):
        save(np.full((16, 16, 3), level), tmp_path / f"data/{level}.png")
    run = train(tmp_path / "data", tmp_path / "runs", "--kimg=0.008", "--mirror=1", "--subset=5")
    found = sampling.nearest(sampling.Sampler(run, device="cpu"), 0, tmp_path / "out", neighbours=20, by="pixels")
    levels = np.unique(picture(run / "reals.png"))
    assert sorted(int(one.picture[:-4]) for one in found.neighbours["seed0000"]) == levels.repeat(2).tolist()
    gaps = np.sort(np.abs(levels[:, None] - levels))[:, 1]
    assert found.typical_distance == pytest.approx((np.median(gaps) / 255) ** 2, rel=1e-3)
    shutil.rmtree(tmp_path / "data")
    assert "does not exist" in refusal(*line("nearest", run, tmp_path / "out", "--by=pixels"))


def test_a_family_without_styles_says_so_before_any_work(pictures, tmp_path, family_flags):
    succeed("train", f"--data={pictures}", f"--outdir={tmp_path}/runs", "--kimg=0.004", *family_flags("dcgan"))
    network, out = last_snapshot(max((tmp_path / "runs").iterdir())), tmp_path / "out"
    for refused in (
        line("style_mixing", network, out, "--rows=0", "--cols=1"),
        line("projector", network, out, f"--target={pictures}", "--space=w+"),
        line("directions", network, out),
        line("generate", network, out, "--seeds=0", "--move=0:1"),
        ("blend", f"--coarse={network}", f"--fine={network}", "--resolution=8", f"--dest={out}/a.safetensors"),
    ):
        assert "not a StyleGAN2" in refusal(*refused)
    assert not out.exists()
    succeed(*line("nearest", network, out, "--by=pixels", "--seeds=0"))
    assert picture(out / "nearest.png").shape == (16, 80, 3)


def test_no_commands_pictures_are_taken_for_training_data(tmp_path):
    data = write_pictures(tmp_path / "data", 4, classes=0)
    sampler = sampling.Sampler(tiny_network(tmp_path / "net", c_dim=2), "all", device="cpu")
    ws = sampler.styles(0)
    sampling.generate(sampler, 0, data / "out")
    sampling.mix_styles(sampler, ws[:1], ws[1:], data / "out")
    sampling.show_directions(sampler, [0, ws], data / "out", steps=2)
    sampling.nearest(sampler, 0, data / "out", data=data, by="pixels")
    assert len(open_source(str(data))) == 4


def test_long_work_shows_its_progress(network, pictures, tmp_path, vgg, monkeypatch):
    shown = io.StringIO()
    at_once = {"file": shown, "disable": False, "delay": 0, "mininterval": 0, "miniters": 1}
    monkeypatch.setattr(sampling.sampler, "tqdm", lambda *bar, **options: tqdm(*bar, **options | at_once))
    sampler = sampling.Sampler(network, device="cpu", batch=2)
    files = sampling.generate(sampler, range(3), tmp_path / "in", video=True, frames=2)
    sampling.mix_styles(sampler, 0, 1, tmp_path)
    sampling.show_directions(sampler, 0, tmp_path, steps=2)
    sampling.nearest(sampler, 0, tmp_path, data=pictures, by="pixels")
    sampling.project(sampler, files[0].parent, tmp_path / "out", num_steps=1, save_video=False, metric_weights=vgg)
    finished = set(re.findall(r"\r([\w ]+): 100%\|.*?\| (\d+)/", shown.getvalue()))
    totals = {"pictures": 3, "frames": 6, "mixes": 3, "seed0000": 16, "training pictures": 24, "steps": 3}
    assert finished >= {(title, str(total)) for title, total in totals.items()}
