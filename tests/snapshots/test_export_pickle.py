"""The pickle that brings its own classes: in other projects, and here."""

import os
import pickle
import shutil
import subprocess
import sys

import pytest
import torch
from exported_networks import discriminator, disturbed, generator, inputs, saved
from golden import GOLDEN, REPO, Golden, assert_near
from helpers import in_checkout, refusal, succeed

import legacy
from stylegan2ada_bmc.models import MappingConfig, dcgan
from stylegan2ada_bmc.snapshots import load_snapshot, portable_networks
from stylegan2ada_bmc.snapshots.export_records import SOURCE

SMALL_MAPPING = MappingConfig(num_layers=2, embed_features=5, layer_features=7, lr_multiplier=0.1)
# What both networks have, what G has, and what D has.
SHAPES = {
    "usual": ({"num_fp16_res": 4, "conv_clamp": 256}, {}, {}),
    "rectangle": ({"start_grid": (5, 3), "img_channels": 4}, {}, {"mbstd_group_size": 3}),
    "labels": (
        {"c_dim": 3, "conv_clamp": 0.8, "mapping": SMALL_MAPPING},
        {"architecture": "resnet", "z_dim": 4},
        {"architecture": "skip", "cmap_dim": 5, "mbstd_num_channels": 2, "freeze_layers": 4},
    ),
    "odd": (
        {"img_channels": 1, "activation": "swish", "resample_filter": (1, 2, 4), "architecture": "orig"},
        {"use_noise": False},
        {"mbstd_group_size": None},
    ),
}


def pair(shape):
    both, of_G, of_D = SHAPES[shape]
    return generator(**both, **of_G), discriminator(**both, **of_D)


def export(folder, name, networks, *flags):
    succeed("export", f"--network={saved(folder / name, *networks)}", f"--dest={folder / name}.pkl", *flags)
    return folder / f"{name}.pkl"


def assert_holds(path, **networks):
    found = load_snapshot(path).networks
    for role, network in networks.items():
        assert found[role].config == network.config
        torch.testing.assert_close(found[role].tensors, dict(network.state_dict()), rtol=0, atol=0)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_carried_classes_compute_what_ours_do(shape):
    G, D = pair(shape)
    z, c = inputs(G)
    twins = portable_networks.Generator, portable_networks.Discriminator
    found = []
    for twin_class, network in zip(twins, (G, D), strict=True):
        found.append(twin_class(*network.init_args, **network.init_kwargs).eval())
        found[-1].load_state_dict(network.state_dict())
    for noise_mode in ("const", "none", "random"):
        images = []
        for network in (found[0], G):
            torch.manual_seed(0)
            images.append(network(z, c, 0.6, 2, noise_mode=noise_mode))
        assert_near(*images, 1e-5)
    assert_near(found[1](images[1], c), D(images[1], c), 1e-5)


def test_the_carried_generator_in_float16(monkeypatch):
    G, _ = pair("usual")
    twin = portable_networks.Generator(**G.init_kwargs).eval()
    twin.load_state_dict(G.state_dict())
    twin.synthesis.b16.conv1.affine.weight.data *= 1e5  # beyond float16, were the styles not scaled
    expected = twin(*inputs(G), noise_mode="const")
    monkeypatch.setattr(portable_networks, "working_type", lambda _, half: torch.float16 if half else torch.float32)
    found = twin(*inputs(G), noise_mode="const")
    assert not torch.equal(found, expected)
    assert_near(found, expected, 1e-2)


def test_it_gives_our_images_beside_nothing_but_nvidias_two_packages(checkout, tmp_path):
    project = tmp_path / "project"
    for package in ("torch_utils", "dnnlib"):
        shutil.copytree(checkout[1] / package, project / package)
    networks = {shape: pair(shape) for shape in SHAPES}
    files = [export(tmp_path, shape, networks[shape]) for shape in SHAPES]
    for shape, (G, _) in networks.items():
        torch.save(inputs(G), tmp_path / f"{shape}.in")
    python = os.environ.get("OLD_TORCH_PYTHON", sys.executable)
    line = [python, REPO / "tests/in_checkout/use_portable_pickle.py", *files]
    subprocess.run(line, cwd=project, env=os.environ | {"PYTHONPATH": str(project)}, check=True)
    for shape, (G, D) in networks.items():
        found = torch.load(tmp_path / f"{shape}.out")
        z, c = inputs(G)
        images = G(z, c, 0.7, 3, noise_mode="const")
        for way in ("loaded", "rebuilt"):
            assert_near(found[way]["images"], images, 1e-5, shape)
            assert_near(found[way]["logits"], D(images, c), 1e-5, shape)
        assert found["names"] == [[name for name, _ in network.named_parameters()] for network in (G, D)]
        assert_holds(tmp_path / f"{shape}.again", G_ema=G, D=D)


RESUME_THERE = """
import importlib, sys, types, torch, packaging.version
sys.modules.setdefault("pkg_resources", types.SimpleNamespace(parse_version=packaging.version.parse))
sys.modules["stylegan2ada_bmc"] = None
import legacy
from torch_utils import misc
theirs = importlib.import_module(sys.argv[1])
z, c = torch.load(sys.argv[2])
found = []
for path in sys.argv[3:]:
    loaded = legacy.load_network_pkl(open(path, "rb"))
    halved = legacy.load_network_pkl(open(path, "rb"), force_fp16=True)["G_ema"] if "own" in path else None
    arguments = loaded["G"].init_kwargs
    if "stylegan2" in sys.argv[1]:
        arguments.update(arguments.pop("synthesis_kwargs", {}))
    G = theirs.Generator(**arguments).eval().requires_grad_(False)
    misc.copy_params_and_buffers(loaded["G"], G, require_all=True)
    if not found:
        D = theirs.Discriminator(**loaded["D"].init_kwargs).requires_grad_(False)
    misc.copy_params_and_buffers(loaded["D"], D, require_all=not found)
    images = G(z, c, noise_mode="const", force_fp32=True)
    found.append((images, D(images, c, force_fp32=True), halved and halved.synthesis.b8.use_fp16))
torch.save(found, sys.argv[2])
"""


def test_a_checkout_loads_it_and_copies_it_into_its_own_classes(checkout, tmp_path):
    """As its --resume does. A file without D leaves that checkout's D as it was."""
    G, D = pair("labels")
    files = [
        export(tmp_path, "own", (G, D)),
        export(tmp_path, "own-alone", (G, D), "--generator-only"),
        export(tmp_path, "theirs-alone", (G, D), "--generator-only", f"--checkout={checkout[0]}"),
    ]
    z, c = inputs(G)
    torch.save((z, c), tmp_path / "io.pt")
    module = "training.networks_stylegan2" if checkout[0] == "stylegan3" else "training.networks"
    in_checkout(checkout[1], "-c", RESUME_THERE, module, tmp_path / "io.pt", *files)
    found = torch.load(tmp_path / "io.pt")
    for images, logits, _ in found:
        assert_near(images, G(z, c, noise_mode="const"), 1e-4)
        assert_near(logits, D(images, c), 1e-4)
    assert [in_float16 for *_, in_float16 in found] == [True, True, None]


@pytest.mark.parametrize("load", [legacy.load_network_pkl, pickle.load])
def test_here_it_opens_without_its_source_being_run(load, tmp_path):
    G, D = pair("rectangle")
    path = export(tmp_path, "net", (G, D))
    content, source = path.read_bytes(), SOURCE.encode()
    assert content.count(source) == 1
    path.write_bytes(content.replace(source, b"raise SystemExit".ljust(len(source))))
    with path.open("rb") as file:
        found = load(file)
    images = G(*inputs(G), noise_mode="const")
    assert torch.equal(found["G_ema"](*inputs(G), noise_mode="const"), images)
    assert torch.equal(found["D"](images), D(images))


@pytest.mark.parametrize("suffix", ["pkl", "safetensors"])
def test_a_generator_alone(suffix, tmp_path):
    source, whole, alone = GOLDEN / "snapshot-ada-cond.pkl", tmp_path / f"whole.{suffix}", tmp_path / f"alone.{suffix}"
    succeed("export", f"--network={source}", f"--dest={whole}")
    succeed("export", f"--network={source}", f"--dest={alone}", "--generator-only")
    assert alone.stat().st_size < whole.stat().st_size / 2
    networks, data = load_snapshot(alone).networks, Golden("snapshot-ada-cond")
    assert "D" not in networks
    assert_near(networks["G_ema"].build()(data["z"], data["c"], noise_mode="const"), data["img"], 1e-4)


def test_a_network_from_legacy_that_a_script_edits_and_pickles_opens_again(tmp_path):
    with (GOLDEN / "snapshot-ada-cond.pkl").open("rb") as file:
        networks = legacy.load_network_pkl(file)
    networks["G_ema"].synthesis.b4.const.mul_(2)
    (tmp_path / "edited.pkl").write_bytes(pickle.dumps(networks))
    assert_holds(tmp_path / "edited.pkl", G_ema=networks["G_ema"], D=networks["D"])


PLAIN = {"img_resolution": 16, "img_channels": 3, "channel_max": 4}


@pytest.mark.parametrize(
    ("networks", "flags", "cause"),
    [
        (lambda: pair("rectangle"), "--dest=out.pkl --checkout=stylegan3", "not 20x12: leave out --checkout"),
        (lambda: [disturbed(dcgan.DcganGeneratorConfig(**PLAIN))], "--dest=out.pkl", "this is a dcgan-generator"),
        (
            lambda: [generator(), disturbed(dcgan.DcganDiscriminatorConfig(**PLAIN))],
            "--dest=out.pkl",
            "--generator-only",
        ),
        (lambda: [generator()], "--dest=out.onnx --checkout=stylegan3", "only go into a .pkl"),
        (lambda: [generator()], "--dest=out.bin", "must end in"),
    ],
)
def test_what_cannot_be_done_is_refused(networks, flags, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = saved(tmp_path / "net", *networks())
    assert cause in refusal("export", f"--network={source}", *flags.split())
    assert list(tmp_path.iterdir()) == [source]
