"""The files of forks and other tools give the images that their own code drew, or are refused in plain words."""

import copy
import io
import os
import pickle
import random
import re
import sys
import types
import zipfile
from unittest import mock

import numpy as np
import pytest
import torch
from golden import GOLDEN, REPO, Golden, assert_near
from helpers import succeed
from PIL import Image

import legacy
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.snapshots import load_snapshot, write_snapshot
from stylegan2ada_bmc.snapshots.reading import read_any_snapshot

FORKS = REPO / "tests/fork_data"
RESULTS = dict(np.load(FORKS / "results.npz"))
FILES = sorted({key.partition("/")[0] for key in RESULTS})
WITHOUT_D = ("projected", "rosinality-converted", "tf-ada-rotations")


def results(file):
    return {key.partition("/")[2]: torch.tensor(value) for key, value in RESULTS.items() if key.startswith(f"{file}/")}


def assert_gives_its_images(snapshot, file):
    data, G = results(file), snapshot.networks["G_ema"].build()
    if "fastgan" in file:
        images = G.paint(data["z"], data["c"], lambda plane: torch.linspace(-1, 1, plane.numel()).view_as(plane))
        images = images[:, :, ::3, ::3]
    else:
        images = G(data["z"], data["c"], 1 if file == "rosinality.pt" else 0.7, noise_mode="const")
    assert_near(images, data["img"], 1e-4)


@pytest.mark.parametrize("file", FILES)
def test_a_file_gives_its_own_tools_images_and_logits(file):
    snapshot = load_snapshot(FORKS / file)
    assert_gives_its_images(snapshot, file)
    assert ("D" in snapshot.networks) != file.startswith(WITHOUT_D)
    if "D" in snapshot.networks:
        data = results(file)
        assert_near(snapshot.networks["D"].build()(data["img"], data["c"]), data["logits"], 1e-4)


@pytest.mark.parametrize("file", ["tf-aydao.pkl", "rosinality.pt", "projected-fastgan-lite-cond.pkl"])
def test_a_network_is_the_same_in_our_format(file, tmp_path):
    write_snapshot(load_snapshot(FORKS / file), tmp_path / "ours")
    assert_gives_its_images(load_snapshot(tmp_path / "ours"), file)


def test_what_else_the_files_record_is_read():
    assert load_snapshot(FORKS / "rosinality.pt").augment_p == 0.25
    assert load_snapshot(FORKS / "projected-stylegan2.pkl").images_seen == 48000
    assert load_snapshot(FORKS / "tf-ada-cond.pkl").networks["G"].config.w_avg_beta == 0.99


def test_a_rectangle_is_drawn_upright(tmp_path):
    succeed("generate", f"--network={FORKS}/stylegan-human.pkl", f"--outdir={tmp_path}", "--seeds=0")
    assert Image.open(tmp_path / "seed0000.png").size == (8, 16)


def test_what_a_file_lacks_is_made_up_alike_each_time_and_from_no_stream_of_the_callers(tmp_path):
    state = torch.load(FORKS / "rosinality-converted.pt")
    torch.save(
        {f"module.{name}": value for name, value in state["g_ema"].items() if "noises" not in name}, tmp_path / "g"
    )
    before = torch.get_rng_state()
    first, second = (load_snapshot(tmp_path / "g").networks["G_ema"].tensors for _ in range(2))
    assert torch.equal(torch.get_rng_state(), before)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert_near(first["mapping.w_avg"], state["latent_avg"], 0.05)  # that is their mean of 200,000, and this of 4,096
    assert first["synthesis.b16.conv1.noise_const"].std() > 0.5


class Record:
    """Keeps what a pickle says of an object, to write it again after an edit."""

    def __new__(cls, *arguments):
        record = super().__new__(cls)
        record.arguments, record.state = arguments, None
        return record

    def __setstate__(self, state):
        self.state = state

    def __reduce__(self):
        return type(self), self.arguments, self.state


def edited(source, edit):
    """The bytes of the pickle after `edit`, which is given its content and may return another."""
    modules = {}
    for module, name, base in (
        ("dnnlib.tflib.network", "Network", Record),
        ("torch_utils.persistence", "_reconstruct_persistent_obj", Record),
        ("dnnlib.util", "EasyDict", dict),
    ):
        modules[module] = types.SimpleNamespace(**{name: type(name, (base,), {"__module__": module})})
        modules[module.partition(".")[0]] = types.SimpleNamespace()
    with mock.patch.dict(sys.modules, modules):
        content = pickle.loads(source.read_bytes())
        return pickle.dumps(edit(content) or content)


def read(content):
    return read_any_snapshot(io.BytesIO(content), "net")


def refused(content):
    with pytest.raises(InputError) as caught:
        read(content)
    return str(caught.value)


def state_of(module):
    return module.arguments[0]["state"]


def with_options(**options):
    def edit(networks):
        for network in networks:
            network.state["static_kwargs"].update(options)

    return edit


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        ("stylegan3-fun.pkl", lambda content: content["G_ema"]),
        ("stylegan3-fun.pkl", lambda content: {"G": content["G_ema"]}),
        ("stylegan3-fun.pkl", lambda content: {"G_ema": content["G_ema"], "D": None}),
        ("tf-skyflynil.pkl", lambda content: content[2]),
        ("tf-skyflynil.pkl", lambda content: {"G": content[2]}),
        ("tf-skyflynil.pkl", lambda content: [content[2]]),
        ("tf-skyflynil.pkl", lambda content: (None, None, content[2])),
    ],
)
def test_a_generator_alone_is_read(file, edit):
    snapshot = read(edited(FORKS / file, edit))
    assert "D" not in snapshot.networks
    assert_gives_its_images(snapshot, file)


def test_options_without_effect_are_passed_over():
    options = {"conditioning": "x", "fused_modconv": False, "randomize_noise": False, "fmap_decay": 1.0}
    edit = with_options(**options, resolution_h=16, resolution_w=16, use_attention=False)
    assert_gives_its_images(read(edited(FORKS / "tf-first.pkl", edit)), "tf-first.pkl")


def test_a_rectangle_needs_no_argument_that_says_so():
    def edit(content):
        for role in ("G_ema", "D"):
            del state_of(content[role])["_init_kwargs"]["square"]

    assert_gives_its_images(read(edited(FORKS / "stylegan-human.pkl", edit)), "stylegan-human.pkl")


def with_variable(name, value):
    return lambda networks: networks[2].state["components"]["synthesis"].state["variables"].append((name, value))


def with_argument(role, group, **arguments):
    def edit(content):
        given = state_of(content[role])["_init_kwargs"]
        (given[group] if group else given).update(arguments)

    return edit


def with_dropout(content):
    state_of(state_of(content["G_ema"])["_modules"]["mapping"])["_modules"]["drop"] = torch.nn.Dropout()


@pytest.mark.parametrize(
    ("file", "edit", "cause"),
    [
        ("stylegan3-fun.pkl", with_argument("G", "", attention=True), "the argument attention, which is unknown"),
        ("stylegan3-fun.pkl", with_argument("G", "mapping_kwargs", dropout=0.1), "the argument dropout, which is"),
        ("stylegan3-fun.pkl", with_argument("D", "block_kwargs", blur=2), "the argument blur, which is unknown"),
        ("stylegan3-fun.pkl", with_argument("G", "", conv_clamp="no"), "its argument conv_clamp has a value"),
        ("stylegan3-fun.pkl", with_argument("G", "", architecture="unet"), "unknown architecture 'unet'"),
        ("stylegan3-fun.pkl", with_dropout, "its layer mapping.drop has the class Dropout"),
        ("stylegan3-fun.pkl", lambda content: content["D"], "in the place of a generator it has Discriminator"),
        ("stylegan3-fun.pkl", lambda content: {"critic": content["D"]}, "no generator under G_ema or G; its keys are"),
        ("tf-first.pkl", with_options(scale_type="pad"), "the argument scale_type, which is unknown"),
        ("tf-first.pkl", with_options(normalize_latents=False), "made with normalize_latents=False"),
        ("tf-first.pkl", with_options(fmap_max=4), "is needed"),
        ("tf-first.pkl", with_variable("8x8/SelfAtten/sigma", np.zeros(())), "variable 8x8/SelfAtten/sigma has no"),
        ("tf-first.pkl", with_variable("LabelConcat/weight", np.zeros((3, 6))), "joins labels to latents"),
        ("tf-first.pkl", with_variable("4x4/Conv/StyleMod/bias", np.zeros(3)), "a StyleGAN before StyleGAN2"),
        ("tf-first.pkl", lambda networks: networks[1], "no generator of StyleGAN2"),
        ("tf-first.pkl", lambda networks: networks[:2], "a list of 2 things"),
        ("tf-progressive.pkl", with_variable("lod", np.ones(())), "before it had grown to its full resolution"),
    ],
)
def test_what_might_change_the_images_is_refused_by_name(file, edit, cause):
    assert cause in refused(edited(FORKS / file, edit))


def saved(content, **options):
    buffer = io.BytesIO()
    torch.save(content, buffer, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"to_rgbs.0.iwt.ll": torch.ones(2, 2)}, "to_rgbs.0.iwt.ll has no place in StyleGAN2"),
        ({"convs.0.conv.blur.kernel": torch.ones(4, 4)}, "convs.0.conv.blur.kernel is not the usual filter"),
        ({"to_rgbs.1.conv.weight": None}, "to_rgbs.1.conv.weight is missing"),
        ({"style.2.bias": None}, "its mapping's layers do not fit"),
    ],
)
def test_a_changed_rosinality_network_is_refused(changes, cause):
    state = torch.load(FORKS / "rosinality-converted.pt")["g_ema"] | changes
    assert cause in refused(saved({"g_ema": {name: value for name, value in state.items() if value is not None}}))


def test_a_changed_fastgan_is_refused():
    content = (FORKS / "projected-fastgan-lite.pkl").read_bytes().replace(b"Sigmoid", b"Softmax")
    assert "se_64.main.4 has the class Softmax" in refused(content)


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_checkpoint_runs_nothing(tmp_path, is_zip):
    content = torch.load(FORKS / "rosinality-converted.pt") | {"args": MakesFolder(tmp_path / "mark")}
    assert "mkdir, which is not on the allow-list" in refused(saved(content, _use_new_zipfile_serialization=is_zip))
    assert list(tmp_path.iterdir()) == []


def test_a_tolerated_name_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "pg_modules.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    load_snapshot(FORKS / "projected-stylegan2.pkl")
    assert "pg_modules" not in sys.modules


def zip_of_pictures():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("00000/img00000000.png", "")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (zip_of_pictures(), "not one that torch.save wrote"),
        (pickle.dumps(7), "it has plain data"),
        (pickle.dumps(None), "no generator"),
        (pickle.dumps(torch.nn.Linear(1, 1)), "it has torch.nn.modules.linear.Linear"),
        (saved({"G_ema": {"mapping.w_avg": torch.ones(1)}}), "tensors without its settings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind_is_called_what_it_is(content, cause):
    assert cause in refused(content)


@pytest.mark.parametrize("file", ["stylegan-human.pkl", "rosinality.pt", "rosinality-converted.pt", "tf-eps696.pkl"])
def test_damage_never_shows_one_of_pythons_errors(file):
    whole, rng = (FORKS / file).read_bytes(), random.Random(0)
    for end in (4, 20, len(whole) // 2, len(whole) - 5):
        assert "cut short" in refused(whole[:end])
    for _ in range(25):
        content = bytearray(whole)
        content[rng.randrange(len(whole))] = rng.randrange(256)
        try:
            read(content)
        except InputError as error:
            assert not re.search(r"object|Error|__|operand|index|unpack", str(error).replace("_obj", "")), error


@pytest.fixture(scope="module")
def loaded():
    with (GOLDEN / "snapshot-ada-cond.pkl").open("rb") as file:
        return legacy.load_network_pkl(file)


@pytest.mark.parametrize(
    "write",
    [pickle.dumps, lambda nets: pickle.dumps(nets["G_ema"], 2), lambda nets: saved(nets["G_ema"])],
    ids=["whole", "bare", "torch.save"],
)
def test_a_network_that_a_script_edited_and_pickled_again_keeps_the_edit(loaded, write):
    networks, data = copy.deepcopy(loaded), Golden("snapshot-ada-cond")
    G = networks["G_ema"]
    G.synthesis.b16 = networks["G"].synthesis.b16
    G.synthesis.b32.torgb.bias += 1
    snapshot = read(write(networks))
    images = snapshot.networks["G_ema"].build()(data["z"], data["c"], noise_mode="const")
    assert torch.equal(images, G(data["z"], data["c"], noise_mode="const"))
    assert not torch.allclose(images, data["img"], atol=0.1)
    if write is pickle.dumps:
        assert_near(snapshot.networks["D"].build()(data["img"], data["c"]), data["logits"], 1e-4)
        assert snapshot.augment_p == pytest.approx(data["augment_p"].item())


def test_a_plain_pickle_load_and_dump_gives_the_same_networks():
    snapshot = read(pickle.dumps(pickle.loads((FORKS / "stylegan-human.pkl").read_bytes()) | {"augment_pipe": "none"}))
    assert_gives_its_images(snapshot, "stylegan-human.pkl")
    assert snapshot.networks["D"].config.size == (8, 16)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda G: setattr(G.mapping.fc0, "activation", "relu"), "its mapping.fc0.activation was changed"),
        (lambda G: setattr(G.mapping, "fc1", torch.nn.Identity()), "its layer mapping.fc1 has the class Identity"),
        (lambda G: delattr(G.synthesis, "b32"), "its layer synthesis.b32 was removed"),
        (lambda G: G.synthesis, "it holds a Synthesis, and no whole network"),
    ],
)
def test_an_edit_that_would_be_lost_is_refused(loaded, edit, cause):
    G = copy.deepcopy(loaded["G_ema"])
    assert cause in refused(pickle.dumps(edit(G) or G))
