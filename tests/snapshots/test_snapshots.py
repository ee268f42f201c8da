"""The snapshot format, and generate.py."""

import json
import os

import numpy as np
import pytest
import safetensors.torch
import torch
from golden import REPO
from helpers import TINY, last_snapshot, refusal, script, serving, succeed, train
from PIL import Image

import legacy
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.snapshots import load_snapshot, write_snapshot


@pytest.fixture
def snapshot(finished_run):
    return last_snapshot(finished_run)


def test_a_snapshot_survives_a_round_trip(snapshot, tmp_path):
    write_snapshot(load_snapshot(snapshot), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == snapshot.read_bytes()


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_still_opens(version):
    """A file and its picture were written by the first release that had its format, and never change."""
    stored = load_snapshot(REPO / f"tests/formats/snapshot-{version}.safetensors")
    G, D = (stored.networks[role].build() for role in ("G_ema", "D"))
    z, c = torch.from_numpy(np.random.RandomState(0).randn(1, G.z_dim)), torch.eye(3)[1:2]
    image = G(z, c, noise_mode="const")
    expected = np.asarray(Image.open(REPO / f"tests/formats/snapshot-{version}-seed0-class1.png"))
    np.testing.assert_allclose((127.5 * image[0] + 128).floor().clamp(0, 255).permute(1, 2, 0), expected, atol=1)
    assert D(image, c).isfinite().all()


def test_a_failed_write_leaves_the_old_file(snapshot, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    (tmp_path / "old").write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        write_snapshot(load_snapshot(snapshot), tmp_path / "old")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old", "old")]


def test_generate_draws_upstreams_latents(snapshot, tmp_path):
    result = script(
        "generate.py",
        "--network",
        snapshot,
        "--outdir",
        tmp_path,
        "--seeds=0,7-8",
        "--class=2",
        "--trunc=.7",
        "--fp32=1",
    )
    assert result.returncode == 0, result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["seed0000.png", "seed0007.png", "seed0008.png"]
    G = load_snapshot(snapshot).networks["G_ema"].build()
    image = G(torch.from_numpy(np.random.RandomState(7).randn(1, 512)), torch.eye(3)[2:], 0.7, noise_mode="const")
    expected = np.clip(np.floor(127.5 * image[0].permute(1, 2, 0).numpy() + 128), 0, 255)
    np.testing.assert_allclose(
        np.asarray(Image.open(tmp_path / "seed0007.png")), expected, atol=torch.cuda.is_available()
    )


def test_generate_renders_a_projection(snapshot, tmp_path):
    G = load_snapshot(snapshot).networks["G_ema"].build()
    np.savez(
        tmp_path / "w.npz", w=G.mapping(torch.from_numpy(np.random.RandomState(3).randn(1, 512)), torch.eye(3)[:1])
    )
    common = "generate", f"--network={snapshot}", f"--outdir={tmp_path}", "--device=cpu"
    succeed(*common, f"--projected-w={tmp_path}/w.npz")
    succeed(*common, "--seeds=3", "--class=0")
    assert (tmp_path / "proj00.png").read_bytes() == (tmp_path / "seed0003.png").read_bytes()


def test_a_url_is_fetched_once_and_a_wrong_answer_is_not_kept(snapshot, tmp_path):
    (tmp_path / "net").write_text("<html>Please log in</html>")
    with serving(tmp_path) as (url, asked):
        common = "generate", f"--network={url}/net", f"--outdir={tmp_path}/out", "--seeds=0", "--class=0"
        assert f"{url}/net is not a" in refusal(*common)
        (tmp_path / "net").write_bytes(snapshot.read_bytes())
        succeed(*common)
        succeed(*common)
    assert asked == ["/net", "/net"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--seeds=1", "--class, from 0 to 2"),
        ("--seeds=1 --class=3", "--class, from 0 to 2"),
        ("--class=0", "--seeds"),
        ("--class=0 --seeds=5-2", "upwards"),
        ("--class=0 --seeds=1;2", "neither a number"),
        ("--class=0 --seeds=0-4000000000", "at most"),
        ("--projected-w=none.npz", "none.npz"),
    ],
)
def test_generate_refuses_bad_flags(snapshot, tmp_path, flags, cause):
    assert cause in refusal("generate", f"--network={snapshot}", f"--outdir={tmp_path}/out", *flags.split())
    assert list(tmp_path.iterdir()) == []


def edited(snapshot, edit):
    with safetensors.safe_open(snapshot, "pt") as file:
        ((key, text),) = file.metadata().items()
    header, tensors = json.loads(text), safetensors.torch.load_file(snapshot)
    edit(header, tensors)
    return safetensors.torch.save(tensors, {key: json.dumps(header)})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.read_bytes()[:-100], "not a usable snapshot"),
        (lambda path: b"", "not a usable snapshot"),
        (lambda path: safetensors.torch.save({"x": torch.zeros(1)}), "none of this project's settings"),
        (lambda path: edited(path, lambda header, _: header.update(version=99)), "newer release"),
        (lambda path: edited(path, lambda _, tensors: tensors.pop("D/b4.out.bias")), "b4.out.bias is missing"),
        (
            lambda path: edited(path, lambda header, _: header["networks"]["G"]["config"].update(w_dim=10**8)),
            "is needed",
        ),
    ],
)
def test_damaged_snapshots_are_refused(snapshot, tmp_path, damage, cause):
    (tmp_path / "bad").write_bytes(damage(snapshot))
    assert cause in refusal("generate", f"--network={tmp_path}/bad", f"--outdir={tmp_path}/out", "--seeds=0")


@pytest.mark.parametrize(("role", "value"), [("G_ema", "nan"), ("D", "inf")])
def test_weights_that_are_not_finite_are_refused_everywhere(snapshot, pictures, tmp_path, role, value):
    name = "b4.out.bias" if role == "D" else "synthesis.b4.const"
    bad, out = tmp_path / "bad", f"--outdir={tmp_path}/out"
    bad.write_bytes(edited(snapshot, lambda _, tensors: tensors[f"{role}/{name}"].view(-1)[:1].fill_(float(value))))
    cause = f"{bad} is not a usable snapshot (its weights are not finite: {role}'s {name} has"
    for line in (
        ("generate", f"--network={bad}", out, "--seeds=0", "--class=0"),
        ("style_mixing", f"--network={bad}", out, "--rows=0", "--cols=1"),
        ("calc_metrics", f"--network={bad}", f"--data={pictures}"),
        ("export", f"--network={bad}", f"--dest={tmp_path}/net.pkl"),
        ("train", f"--resume={bad}", f"--data={pictures}", "--cond=1", out, *TINY),
    ):
        assert cause in refusal(*line)
    with pytest.raises(InputError, match="not finite"), bad.open("rb") as file:
        legacy.load_network_pkl(file)
    assert list(tmp_path.iterdir()) == [bad]


@pytest.mark.parametrize("name", ["export", "legacy"])
def test_an_export_replaces_a_file_only_when_told_to(snapshot, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    dest = tmp_path / "net.safetensors"
    dest.write_text("a week's work")
    line = name, f"--{'network' if name == 'export' else 'source'}={snapshot}", "--dest=~/net.safetensors"
    assert "--overwrite" in refusal(*line)
    assert dest.read_text() == "a week's work"
    succeed(*line, "--overwrite")
    assert dest.read_bytes() == snapshot.read_bytes()


def test_a_snapshot_does_not_give_away_the_token_of_the_url_that_it_began_from(snapshot, pictures, tmp_path):
    with serving(snapshot.parent) as (url, _):
        address = f"{url.replace('//', '//me:secret@')}/{snapshot.name}?token=secret"
        run = train(pictures, tmp_path, f"--resume={address}", "--cond=1")
    assert load_snapshot(last_snapshot(run)).options["resume_pkl"] == f"{url}/{snapshot.name}"
    assert b"secret" not in last_snapshot(run).read_bytes() + (run / "log.txt").read_bytes()
