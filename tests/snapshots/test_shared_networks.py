"""What a snapshot or an export tells of its run, and how calc_metrics finds the rest."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from golden import GOLDEN, REPO
from helpers import command, last_snapshot, refusal, serving, succeed, train, write_pictures

import legacy
from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.metrics import features
from stylegan2ada_bmc.metrics.reals import open_reals
from stylegan2ada_bmc.snapshots import load_snapshot, write_snapshot
from stylegan2ada_bmc.snapshots.privacy import shareable
from stylegan2ada_bmc.storage.records import method_of, read_metric_records

OLD_SNAPSHOT = REPO / "tests/formats/snapshot-1.safetensors"


def class_folders(folder, counts):
    for name, count in counts.items():
        (write_pictures(folder / name, count) / "dataset.json").unlink()
    return folder


@pytest.fixture(scope="module")
def run(finished_run, tmp_path_factory, resnet_flag):
    """Fine-tuned in Alice's home, on classes of 2, 2 and 12 pictures."""
    home = tmp_path_factory.mktemp("alice")
    data = class_folders(home / "data", {"ant": 2, "bee": 2, "cat": 12})
    start = shutil.copy(last_snapshot(finished_run), home / "start.safetensors")
    weights = shutil.copy(resnet_flag.rpartition("=")[2], home)
    flags = f"--resume={start}", f"--metric-weights=resnet18={weights}", "--cond=1", "--kimg=0.008"
    return train(data, home / "runs", *flags)


@pytest.fixture
def calc(resnet_flag):
    return "calc_metrics", "--metrics=fd_resnet18", "--metric-samples=10", resnet_flag, "--device=cpu"


def test_only_paths_and_secrets_are_taken_out_of_the_options():
    options = {
        "class_names": ["AC/DC"],
        "resume_pkl": "https://alice:word@example.org/net.pkl?token=1",
        "training_set_kwargs": {"path": "alice", "xflip": True},
        "settings": {"data": "cifar10", "resume": "alice.pkl", "backbone": "b0=C:\\alice\\b0.pth", "cfg": "auto"},
        "any_later_key": [["vgg16", "/home/alice/vgg"]],
    }
    assert shareable(options) == {
        "class_names": ["AC/DC"],
        "resume_pkl": "https://example.org/net.pkl",
        "training_set_kwargs": {"path": "", "xflip": True},
        "settings": {"data": "cifar10", "resume": "", "backbone": "", "cfg": "auto"},
        "any_later_key": [["vgg16", ""]],
    }


def test_a_snapshot_has_no_local_path(run):
    assert "alice" in (run / "training_options.json").read_text()
    assert b"alice" not in last_snapshot(run).read_bytes()


@pytest.mark.parametrize("dest", ["net.pkl", "net.safetensors"])
@pytest.mark.parametrize("source", [OLD_SNAPSHOT, GOLDEN / "snapshot-ada-cond.pkl"], ids=["0.2.0", "NVIDIA"])
def test_an_export_drops_the_path_that_its_source_has(source, dest, tmp_path):
    content = source.read_bytes().replace(b"smileys", b"/alice/")  # a name would stay
    source = tmp_path / "source"
    source.write_bytes(content)
    before = load_snapshot(source).options["training_set_kwargs"]
    assert before["path"].encode() in source.read_bytes()
    succeed("export", f"--network={source}", f"--dest={tmp_path / dest}")
    assert before["path"].encode() not in (tmp_path / dest).read_bytes()
    assert load_snapshot(tmp_path / dest).options["training_set_kwargs"]["xflip"] == before["xflip"]


def test_exports_keep_the_classes_and_have_no_local_path(run, tmp_path):
    snapshot, names = load_snapshot(last_snapshot(run)), ["ant", "bee/wasp", "猫"]
    write_snapshot(replace(snapshot, options=snapshot.options | {"class_names": names}), tmp_path / "source")
    for dest in (tmp_path / "net.pkl", tmp_path / "net.safetensors", tmp_path / "net.onnx"):
        succeed("export", f"--network={tmp_path}/source", f"--dest={dest}")
        for local in ("alice", REPO, sys.prefix, Path(torch.__file__).parent, tmp_path):
            assert str(local).encode() not in dest.read_bytes()
    for name in ("net.pkl", "net.safetensors"):
        options = load_snapshot(tmp_path / name).options
        assert (options["class_names"], options["class_counts"]) == (names, [2, 2, 12])
    with (tmp_path / "net.pkl").open("rb") as file:
        assert legacy.load_network_pkl(file)["class_names"] == names
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "net.onnx").metadata_props}
    assert json.loads(metadata["class_names"]) == names


def test_calc_metrics_finds_the_data_through_the_run_directory(run, calc, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    options = json.loads((copy / "training_options.json").read_text())
    options["training_set_kwargs"]["path"] = str(class_folders(tmp_path / "moved", {"ant": 2, "bee": 2, "cat": 3}))
    (copy / "training_options.json").write_text(json.dumps(options))
    succeed(*calc, f"--network={last_snapshot(copy)}")
    assert [record["num_reals"] for record in read_metric_records(copy)] == [7]
    assert "give --data" in refusal(*calc, f"--network={shutil.copy(last_snapshot(run), tmp_path)}")


def test_no_command_repeats_the_secrets_of_a_url(run, calc, pictures, tmp_path):
    with serving(run) as (url, asked):
        secret = f"{url.replace('//', '//me:SECRET@')}/{last_snapshot(run).name}?token=SECRET"
        output = succeed(*calc, f"--network={secret}", f"--data={pictures}")
        output += succeed("legacy", f"--source={secret}", f"--dest={tmp_path}/net.pkl")
        output += command(*calc, f"--network={secret}").output
        output += command(*calc, f"--network={secret}", f"--data={secret}").output
    assert asked == [f"/{last_snapshot(run).name}?token=SECRET"]
    assert output.count("Error: ") == 2
    assert "SECRET" not in output


def test_unlabelled_pictures_are_scored_with_the_labels_of_the_run(run, calc, tmp_path, monkeypatch):
    drawn, draws = [], features.Features.draws

    def noting(self, number, size, z_dim):
        drawn.append(draws(self, number, 1000, z_dim)[2].mean(0).tolist())
        return draws(self, number, size, z_dim)

    monkeypatch.setattr(features.Features, "draws", noting)
    network = shutil.copy(last_snapshot(run), tmp_path)
    data = write_pictures(tmp_path / "plain", count=6, classes=0)
    assert "drawn as in the network's run" in succeed(*calc, f"--network={network}", f"--data={data}")
    assert drawn == [pytest.approx([0.125, 0.125, 0.75], abs=0.04)]


def test_without_class_counts_labels_come_from_the_training_data_or_else_evenly(run, tmp_path):
    G, plain = load_snapshot(last_snapshot(run)).networks["G_ema"].config, write_pictures(tmp_path / "plain", classes=0)
    trained_on = class_folders(tmp_path / "data", {"a": 1, "b": 1, "c": 6})

    def shares():
        pool = open_reals(G, {"training_set_kwargs": {"path": str(trained_on)}}, str(plain)).labels
        return pool.label_rows(np.arange(len(pool))).mean(0).tolist()

    assert shares() == [0.125, 0.125, 0.75]
    shutil.rmtree(trained_on)
    assert shares() == pytest.approx([1 / 3] * 3)


def test_the_runs_pictures_without_their_labels_give_a_score_of_another_kind(finished_run, calc, tmp_path):
    copy = shutil.copytree(finished_run, tmp_path / "run")
    succeed(*calc, f"--network={last_snapshot(copy)}")
    succeed(*calc, f"--network={last_snapshot(copy)}", f"--data={write_pictures(tmp_path / 'plain', classes=0)}")
    labelled, plain = read_metric_records(copy)
    assert labelled["data_sha256"] == plain["data_sha256"]
    assert method_of(labelled) != method_of(plain)


def test_a_snapshot_of_0_2_0_keeps_its_numbering_of_class_folders(tmp_path):
    old = load_snapshot(OLD_SNAPSHOT)
    G, data = old.networks["G_ema"].config, tmp_path / "data"
    for name in "02":
        (write_pictures(data / name, 2, G.img_resolution) / "dataset.json").unlink()
    assert Dataset(open_source(str(data)), True).labels.tolist() == [0, 0, 1, 1]
    assert open_reals(G, old.options, str(data)).dataset.labels.tolist() == [0, 0, 2, 2]
    with pytest.raises(InputError, match="classes are"):
        open_reals(G, {"settings": {"folder_numbers_are_labels": False}}, str(data))
