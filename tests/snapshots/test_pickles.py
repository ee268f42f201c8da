"""NVIDIA's pickles in and out, and ONNX."""

import io
import itertools
import os
import pickle
import pickletools
import re

import numpy as np
import onnxruntime
import pytest
import torch
from golden import GOLDEN, Golden, assert_near
from helpers import in_checkout, last_snapshot, refusal, serving, succeed, train, write_pictures
from PIL import Image
from tensorflow_cifar import write_tensorflow_cifar

import stylegan2ada_bmc
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.snapshots import NAMED_NETWORKS, load_snapshot, tensorflow
from stylegan2ada_bmc.snapshots.upstream_arguments import config_for
from stylegan2ada_bmc.storage import safe_pickle
from stylegan2ada_bmc.storage.downloads import Download

NAMES = ["ada-rgb", "ada-cond", "ada-grey", "sg3-cond", "tf-rgb", "tf-cond", "tf-grey"]


def golden_path(name):
    return GOLDEN / f"snapshot-{name}.pkl"


@pytest.mark.parametrize("name", NAMES)
def test_golden_snapshots_give_their_images(name, tmp_path):
    data, snapshot = Golden(f"snapshot-{name}"), load_snapshot(golden_path(name))
    G, D, G_ema = (snapshot.networks[role].build() for role in ("G", "D", "G_ema"))
    z, c = data["z"], data["c"]
    assert_near(G_ema(z, c, truncation_psi=0.7, noise_mode="const"), data["img_psi07"], 1e-4)
    assert_near(G(z, c, noise_mode="const"), data["img_G"], 1e-4)
    assert_near(D(data["img"], c), data["logits"], 1e-4)
    assert snapshot.options.get("training_set_kwargs") == data.json("training_set_kwargs")
    assert snapshot.augment_p == (None if data["augment_p"].isnan() else pytest.approx(data["augment_p"].item()))
    if name == "sg3-cond":
        assert (G.config.conv_clamp, G.config.w_avg_beta, G.config.allows_half(8)) == (256, 0.998, True)
    else:
        assert G.config.conv_clamp == config_for("Generator", data.json("G_kwargs")).conv_clamp
    succeed(
        "generate", f"--network={golden_path(name)}", f"--outdir={tmp_path}", "--seeds=0-2", "--class=1", "--fp32=1"
    )
    images = np.stack([np.atleast_3d(Image.open(path)) for path in sorted(tmp_path.iterdir())])
    np.testing.assert_allclose(images.astype(int), data["img_uint8"], atol=1)


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def inside_a_tensor(payload):
    buffer = io.BytesIO()
    torch.save(payload, buffer, _use_new_zipfile_serialization=False)
    return Calls(torch.storage._load_from_bytes, buffer.getvalue())


@pytest.mark.parametrize(
    ("payload", "name"),
    [
        (lambda mark: Calls(os.mkdir, mark), "mkdir"),
        (lambda mark: Calls(eval, f"open({mark!r}, 'w')"), "builtins.eval"),
        (lambda mark: inside_a_tensor(Calls(eval, f"open({mark!r}, 'w')")), "eval"),
        (lambda mark: Calls(np.save, mark, 1), "numpy.save"),
        (lambda mark: np.array([mark], object), "numpy.dtype"),
        (lambda mark: Calls(__import__("operator").methodcaller, "__reduce__"), "the method __reduce__"),
    ],
)
def test_a_name_off_the_list_is_refused_without_effect(tmp_path, payload, name):
    (tmp_path / "net.pkl").write_bytes(pickle.dumps({"G_ema": payload(str(tmp_path / "mark"))}))
    message = refusal("generate", f"--network={tmp_path}/net.pkl", f"--outdir={tmp_path}/out", "--seeds=0")
    assert name in message
    assert "allow-list" in message
    assert [path.name for path in tmp_path.iterdir()] == ["net.pkl"]


def test_a_pickle_cannot_change_the_reader_for_the_next_one(tmp_path):
    name = b"cdnnlib.tflib.network\nNetwork\n"
    (tmp_path / "net.pkl").write_bytes(b"\x80\x02" + name + b"N}X\x09\0\0\0variablesNs\x86b.")
    with pytest.raises(InputError):
        load_snapshot(tmp_path / "net.pkl")
    assert callable(tensorflow.Network.variables)


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("sg3-cond", lambda data: data.replace(b"\x8c\x02b8", b"\x8c\x05input"), "StyleGAN3"),
        ("ada-rgb", lambda data: data[: len(data) // 2], "not a usable snapshot"),
        ("tf-grey", lambda data: data.replace(b"fmap_max", b"fmap_min"), "fmap_min"),
    ],
)
def test_other_pickles_are_refused_with_the_reason(tmp_path, name, edit, cause):
    unframed = b"".join(chunk for opcode, chunk in opcodes(golden_path(name).read_bytes()) if opcode != "FRAME")
    (tmp_path / "net.pkl").write_bytes(edit(unframed))
    with pytest.raises(InputError, match=cause):
        load_snapshot(tmp_path / "net.pkl")


def opcodes(data):
    listed = [(opcode.name, at) for opcode, _, at in pickletools.genops(data)]
    return [(name, data[at:end]) for (name, at), (_, end) in itertools.pairwise([*listed, ("", len(data))])]


def test_progressive_tensorflow_names_mean_the_orig_architecture():
    with golden_path("tf-cond").open("rb") as file:
        G, D, _ = safe_pickle.load(
            file, {"dnnlib.tflib.network.Network": tensorflow.Network, "dnnlib.util.EasyDict": dict}
        )
    expected = tensorflow.generator(G).tensors["synthesis.b32.torgb.weight"]
    for entries in (G.state["components"]["synthesis"].state["variables"], D.state["variables"]):
        for level in range(4):
            pattern = rf"^{32 >> level}x\d+/(ToRGB|FromRGB)/"
            entries[:] = [(re.sub(pattern, rf"\1_lod{level}/", name), value) for name, value in entries]
    networks = {"G": tensorflow.generator(G), "D": tensorflow.discriminator(D, (4, 4))}
    assert [(network.config.architecture, network.misfits(network.config)) for network in networks.values()] == [
        ("orig", [])
    ] * 2
    assert torch.equal(networks["G"].tensors["synthesis.b32.torgb.weight"], expected)


@pytest.mark.parametrize("dest", ["net.pkl", "net.safetensors"])
@pytest.mark.parametrize("name", ["ada-grey", "tf-cond"])
def test_an_export_reads_back_whole(tmp_path, name, dest):
    succeed("export", f"--network={golden_path(name)}", f"--dest={tmp_path / dest}")
    before, after = load_snapshot(golden_path(name)).networks, load_snapshot(tmp_path / dest).networks
    for role, network in before.items():
        assert after[role].config == network.config
        torch.testing.assert_close(after[role].tensors, network.tensors, rtol=0, atol=0)


def test_legacy_converts_and_can_force_float16(tmp_path):
    succeed("legacy", f"--source={golden_path('tf-grey')}", f"--dest={tmp_path}/net.pkl", "--force-fp16=1")
    config = stylegan2ada_bmc.load_generator(tmp_path / "net.pkl").config
    assert (config.num_fp16_res, config.conv_clamp) == (4, 256)
    assert "source itself" in refusal("legacy", f"--source={tmp_path}/net.pkl", f"--dest={tmp_path}/net.pkl")


LOAD_THERE = """
import sys, types, torch, packaging.version
sys.modules.setdefault("pkg_resources", types.SimpleNamespace(parse_version=packaging.version.parse))
import legacy
nets = legacy.load_network_pkl(open(sys.argv[1], "rb"))
assert not nets["G_ema"].training and not any(p.requires_grad for p in nets["G_ema"].parameters())
z, c = torch.load(sys.argv[2])
images = nets["G_ema"](z, c, truncation_psi=0.7, noise_mode="const", force_fp32=True)
torch.save((images, nets["D"](images, c, force_fp32=True)), sys.argv[2])
"""


@pytest.mark.parametrize("source", ["trained", "tf-grey"])
def test_an_exported_pickle_gives_the_same_images_in_a_checkout(checkout, finished_run, tmp_path, source):
    network = last_snapshot(finished_run) if source == "trained" else golden_path(source)
    succeed("export", f"--network={network}", f"--dest={tmp_path}/net.pkl", f"--checkout={checkout[0]}")
    G, D = (load_snapshot(network).networks[role].build() for role in ("G_ema", "D"))
    z, c = torch.randn(3, G.z_dim), torch.eye(3)[:, : G.c_dim]
    torch.save((z, c), tmp_path / "io.pt")
    in_checkout(checkout[1], "-c", LOAD_THERE, tmp_path / "net.pkl", tmp_path / "io.pt")
    images, logits = torch.load(tmp_path / "io.pt")
    assert_near(images, G(z, c, 0.7, noise_mode="const"), 1e-4)
    assert_near(logits, D(images, c), 1e-4)


CONVERT_THERE = """
import pickle, sys, types, torch, packaging.version
sys.modules.setdefault("pkg_resources", types.SimpleNamespace(parse_version=packaging.version.parse))
import legacy
nets = legacy.load_network_pkl(open(sys.argv[1], "rb"))
pickle.dump(nets, open(sys.argv[2], "wb"), protocol=3)
z = torch.randn(3, 512)
images = nets["G_ema"](z, None, noise_mode="const", force_fp32=True)
torch.save((z, images, nets["D"](images, None, force_fp32=True)), sys.argv[3])
"""


def test_a_cifar_network_that_nvidia_converted_from_tensorflow_gives_its_images(checkout, tmp_path):
    """That is how the self-check's network was made."""
    original = write_tensorflow_cifar(tmp_path / "tensorflow.pkl")
    in_checkout(checkout[1], "-c", CONVERT_THERE, original, tmp_path / "converted.pkl", tmp_path / "io.pt")
    z, images, logits = torch.load(tmp_path / "io.pt")
    for path in (original, tmp_path / "converted.pkl"):
        G, D = (load_snapshot(path).networks[role].build() for role in ("G_ema", "D"))
        assert_near(G(z, None, noise_mode="const"), images, 1e-4)
        assert_near(D(images, None), logits, 1e-4)


def test_onnx_gives_the_golden_images(tmp_path):
    succeed("export", f"--network={golden_path('ada-cond')}", f"--dest={tmp_path}/G.onnx")
    data, session = Golden("snapshot-ada-cond"), onnxruntime.InferenceSession(tmp_path / "G.onnx")
    for count, psi, key in ((3, 0.7, "img_psi07"), (1, 1, "img")):
        inputs = {"z": data["z"][:count], "c": data["c"][:count], "psi": torch.tensor(psi)}
        (images,) = session.run(["images"], {name: value.float().numpy() for name, value in inputs.items()})
        assert_near(torch.from_numpy(images), data[key][:count], 1e-4)


def test_upstreams_names_are_downloaded_pickles(finished_run, pictures, tmp_path, monkeypatch):
    assert NAMED_NETWORKS["ffhq512"].url.endswith("/ffhq-res512-mirror-stylegan2-noaug.pkl")
    succeed("export", f"--network={last_snapshot(finished_run)}", f"--dest={tmp_path}/net.pkl")
    with serving(tmp_path) as (url, _):
        monkeypatch.setitem(NAMED_NETWORKS, "ffhq256", Download(f"{url}/net.pkl", "networks/test.pkl"))
        assert train(pictures, tmp_path / "runs", "--resume=ffhq256", "--cond=1").name.endswith("-resumeffhq256")


@pytest.mark.parametrize(
    ("classes", "layers"), [(5, "G.mapping.embed, D.mapping.embed."), (0, "G.mapping.fc0, D.b4.out.")]
)
def test_another_class_count_renews_only_the_label_layers(finished_run, tmp_path, classes, layers):
    source, data = last_snapshot(finished_run), write_pictures(tmp_path / "data", classes=classes)
    run = train(
        data, tmp_path / "runs", f"--resume={source}", f"--cond={int(classes > 0)}", "--glr=1e-12", "--dlr=1e-12"
    )
    summary = (run / "log.txt").read_text()
    assert all(layer[2:] in summary.partition(f"{layer[0]}: ")[2] for layer in layers.rstrip(".").split(", "))
    before, after = (load_snapshot(path).networks for path in (source, last_snapshot(run)))
    for role in "GD":
        for name, tensor in after[role].tensors.items():
            if f"{role}.{name.rpartition('.')[0]}" not in layers.rstrip(".").split(", ") and "w_avg" not in name:
                torch.testing.assert_close(tensor, before[role].tensors[name], rtol=0, atol=1e-9)
    if not classes:
        old, new = (networks["G"].tensors["mapping.fc0.weight"] for networks in (before, after))
        torch.testing.assert_close(new / 512**0.5, old[:, :512] / 1024**0.5)
