"""What --class and --seeds take: names, vectors and W files, in pictures, loops and mixes of any shape."""

import json
import os

import numpy as np
import pytest
import torch
from helpers import last_snapshot, refusal, succeed, train, write_pictures
from PIL import Image
from sampled import CLASSES, cells, closest, drawn, frames, picture, styles, tiny_network

from stylegan2ada_bmc import InputError, load_generator, sampling
from stylegan2ada_bmc.sampling.labels import Labelling
from stylegan2ada_bmc.sampling.mixing import coarse_layers
from stylegan2ada_bmc.sampling.video import save_video

ONE_HOT = np.eye(3).tolist()


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return tiny_network(tmp_path_factory.mktemp("network") / "net", options=CLASSES, c_dim=3)


def line(command, network, outdir, *flags):
    return command, f"--network={network}", f"--outdir={outdir}", "--device=cpu", *flags


@pytest.mark.parametrize(
    ("kind", "names", "wanted", "meant"),
    [
        ("classes", "a b,c all", "a", [0]),
        ("classes", "a b,c all", "b,c", [1]),
        ("classes", "a b,c all", "all", [2]),
        ("classes", "a b c", "all", [0, 1, 2]),
        ("classes", "a b c", "c, 0-1", [2, 0, 1]),
        ("classes", "a b c", ["b", np.int64(0)], [1, 0]),
        ("classes", "", "0,1,2", [0, 1, 2]),
        ("classes", "", range(2), [0, 1]),
        ("classes", "", "[0.5,0.5,0]", [(0.5, 0.5, 0)]),
        ("classes", "", torch.eye(3)[:2], [(1, 0, 0), (0, 1, 0)]),
        ("classes", "1999 2000 2001", "2000", [1]),
        ("vectors", "", "0,1,2", [(0, 1, 2)]),
        ("vectors", "", [-1, 2.5, 1e-3], [(-1, 2.5, 1e-3)]),
        ("unknown", "", "1", [1]),
        ("unknown", "", "0,2", [0, 2]),
        ("unknown", "", "0.5,1,2", [(0.5, 1, 2)]),
    ],
)
def test_what_a_class_stands_for(kind, names, wanted, meant):
    labels = Labelling(3, kind, tuple(names.split())).parse(wanted)
    assert [label.values if label.number is None else label.number for label in labels] == meant


@pytest.mark.parametrize(
    ("kind", "wanted", "cause"),
    [
        ("classes", "cow", "from 0 to 2"),
        ("classes", "-1", "from 0 to 2"),
        ("classes", "2-1", "from 0 to 2"),
        ("classes", "", "from 0 to 2"),
        ("classes", "[1,0]", "not a vector of 3"),
        ("vectors", "1", "trained on vectors"),
        ("vectors", "1,2,nan", "finite"),
        ("unknown", "0,1,0", "could be a vector or several classes"),
    ],
)
def test_what_is_no_class(kind, wanted, cause):
    with pytest.raises(InputError, match=cause):
        Labelling(3, kind).parse(wanted)


def test_a_number_stays_a_number_where_it_is_another_classes_name(caplog):
    assert Labelling(3, "classes", ("1", "2", "3")).parse("1")[0].number == 1
    assert "The class named 1 has the number 0" in caplog.text


def test_a_network_trained_on_vectors_is_given_the_vector(tmp_path):
    data = write_pictures(tmp_path / "data", 8)
    labels = [[f"{index:03d}.png", [2.0 + index, 20.0 * index]] for index in range(8)]
    (data / "dataset.json").write_text(json.dumps({"labels": labels}))
    snapshot = last_snapshot(train(data, tmp_path / "runs", "--cond=1", "--kimg=0.008"))
    succeed("export", f"--network={snapshot}", f"--dest={tmp_path}/net.pkl")
    G = load_generator(snapshot)
    for file in (snapshot, tmp_path / "net.pkl"):
        generate = line("generate", file, tmp_path / "out", "--seeds=1")
        assert "trained on vectors" in refusal(*generate, "--class=1")
        succeed(*generate, "--class=3.5,40")
        np.testing.assert_array_equal(picture(tmp_path / "out/seed0001.png"), drawn(G, styles(G, 1, [3.5, 40])))


def test_classes_by_name_in_a_grid_and_a_loop(network, tmp_path):
    flags = "--seeds=4,5", "--class=dog, small", "--class=cat", "--grid", "--video", "--frames=3"
    succeed(*line("generate", network, tmp_path, *flags))
    G = load_generator(network)
    expected = {(seed, label): drawn(G, styles(G, seed, ONE_HOT[label])) for seed in (4, 5) for label in (1, 0)}
    for (seed, label), image in expected.items():
        np.testing.assert_array_equal(picture(tmp_path / f"seed000{seed}-class{label}.png"), image)
    stops = list(expected.values())
    np.testing.assert_array_equal(cells(tmp_path / "grid.png", 16, 16), [stops[:2], stops[2:]])
    video = frames(tmp_path / "interpolation.mp4")
    assert len(video) == 12
    assert [closest(video[frame], stops) for frame in (0, 3, 6, 9, 11)] == [0, 1, 2, 3, 0]
    assert "names cat, dog, small" in refusal(*line("generate", network, tmp_path, "--seeds=0", "--class=cow"))


@pytest.mark.parametrize("form", ["w", "dlatents", "npy", "a row for each layer", "one row", "float16 rows"])
def test_a_w_file_draws_its_seeds_picture(network, form, tmp_path):
    G = load_generator(network)
    ws = styles(G, 3, ONE_HOT[2]).half().float()
    path = tmp_path / ("a,b.npz" if form in ("w", "dlatents") else "w.npy")
    if path.suffix == ".npz":
        np.savez(path, other=[1], **{form: ws})
    else:
        arrays = {"npy": ws, "a row for each layer": ws[0], "one row": ws[0, 0], "float16 rows": ws[:, 0].half()}
        np.save(path, arrays[form])
    succeed(*line("generate", network, tmp_path / "out", f"--seeds={path}", "--trunc=0.5"))
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["proj00.png"]
    np.testing.assert_array_equal(picture(tmp_path / "out/proj00.png"), drawn(G, ws))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_bad_w_files_are_refused_and_never_unpickled(network, tmp_path):
    pickled = np.array([Trap(tmp_path / "sprung")])
    np.save(tmp_path / "pickled.npy", pickled)
    np.savez(tmp_path / "pickled.npz", w=pickled)
    np.savez(tmp_path / "unnamed.npz", np.zeros((1, 6, 8)))
    np.save(tmp_path / "words.npy", ["1"] * 8)
    np.save(tmp_path / "wide.npy", np.zeros((1, 18, 512)))
    np.save(tmp_path / "none.npy", np.zeros((0, 6, 8)))
    np.save(tmp_path / "nan.npy", np.full(8, np.nan))
    (tmp_path / "empty.npz").touch()
    causes = dict.fromkeys(["pickled.npy", "pickled.npz", "unnamed.npz", "words.npy", "empty.npz"], "neither an .npy")
    causes |= {"wide.npy": "[N, 6, 8]", "none.npy": "[N, 6, 8]", "nan.npy": "NaN", "absent.npz": "No such file"}
    for name, cause in causes.items():
        assert cause in refusal(*line("generate", network, tmp_path / "out", f"--seeds={tmp_path / name}"))
    assert not (tmp_path / "sprung").exists()
    assert not (tmp_path / "out").exists()


def test_w_files_stand_beside_seeds_in_loops_and_mixes(network, tmp_path):
    G = load_generator(network)
    seed, first, second = (styles(G, seed, ONE_HOT[0]) for seed in (1, 2, 3))
    np.savez(tmp_path / "w.npz", w=torch.cat([first, second]))
    both = f"1,{tmp_path}/w.npz"
    succeed(*line("generate", network, tmp_path, f"--seeds={both}", "--class=0", "--video", "--frames=3", "--zoom=4"))
    path = [seed, first, second, seed]
    eased = [drawn(G, path[leg].lerp(path[leg + 1], share)) for leg in range(3) for share in (0, 0.25, 0.75)]
    video = frames(tmp_path / "interpolation.mp4").reshape(9, 16, 4, 16, 4, 3).mean((2, 4))
    assert [closest(frame, eased) for frame in video] == list(range(9))
    succeed(*line("style_mixing", network, tmp_path, f"--rows={both}", f"--cols={tmp_path}/w.npz", "--class=0"))
    for name, row, column in (("1-proj01", seed, second), ("proj01-proj00", second, first)):
        by_default = torch.cat([column[:, :2], row[:, 2:]], 1)
        np.testing.assert_array_equal(picture(tmp_path / f"{name}.png"), drawn(G, by_default))
    assert "one --class" in refusal(*line("style_mixing", network, tmp_path, "--rows=1", "--cols=2", "--class=all"))
    assert "at least two" in refusal(*line("generate", network, tmp_path, "--seeds=1", "--class=0", "--video"))


def test_the_default_mix_grows_with_the_depth():
    assert [len(coarse_layers(layers)) for layers in (2, 6, 8, 14, 18)] == [1, 2, 3, 5, 7]


def test_rectangles_keep_their_shape_and_their_transparency(tmp_path):
    network = tiny_network(tmp_path / "net", start_grid=(6, 4), img_channels=4)
    G = load_generator(network)
    succeed(*line("generate", network, tmp_path, "--seeds=0-2", "--grid", "--video", "--frames=1", "--zoom=4"))
    sample = picture(tmp_path / "seed0001.png")
    assert sample.shape == (16, 24, 4)
    np.testing.assert_array_equal(sample, drawn(G, styles(G, 1)))
    grid = cells(tmp_path / "grid.png", 16, 24)
    np.testing.assert_array_equal(grid[0, 1], sample)
    assert not grid[1, 1, ..., 3].any()
    opacity = sample[..., 3:] / 255
    on_white, bare = sample[..., :3] * opacity + 255 * (1 - opacity), sample[..., :3]
    shown = frames(tmp_path / "interpolation.mp4")[1].reshape(16, 4, 24, 4, 3).mean((1, 3))
    assert np.abs(shown - on_white).mean() < 4 < 30 < np.abs(shown - bare).mean()
    succeed(*line("style_mixing", network, tmp_path, "--rows=1", "--cols=2,3"))
    np.testing.assert_array_equal(cells(tmp_path / "grid.png", 16, 24)[1, 0], sample)


def test_a_video_with_odd_sides_is_not_stretched(tmp_path):
    board = torch.from_numpy(np.indices((5, 7)).sum(0) % 2 * 255).byte()[None]
    save_video([board] * 2, tmp_path / "odd.mp4", 30)
    video = frames(tmp_path / "odd.mp4")
    assert video.shape == (2, 6, 8, 3)
    np.testing.assert_array_equal(video[0, :5, :7, 0] > 127, board[0] > 127)


def test_the_functions_work_in_batches_and_leave_the_callers_generator_alone(network, tmp_path):
    G = load_generator(network).train()
    sampler, sizes = sampling.Sampler(G, 1, device="cpu", batch=4), []
    sampler.G.synthesis.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    files = sampling.generate(sampler, np.arange(6), tmp_path)
    assert sizes == [4, 2]
    assert G.training
    assert Image.open(files[5]).size == (16, 16)
    np.testing.assert_allclose(picture(files[5]), drawn(G.eval(), styles(G, 5, ONE_HOT[1])), atol=1)
    ws = sampler.styles([5, sampler.styles(0)])
    np.testing.assert_allclose(sampler.render(ws).permute(0, 2, 3, 1), [picture(files[5]), picture(files[0])], atol=1)
    with pytest.raises(InputError, match="neither a seed"):
        sampler.styles([-1])
