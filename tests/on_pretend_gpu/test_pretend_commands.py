"""Whole commands on the pretend GPU, as a user gives them."""

import json
import shutil
import weakref

import numpy as np
import pretend_gpu
import pytest
import torch
from golden import GOLDEN, REPO
from helpers import last_snapshot, script, succeed, ticks
from PIL import Image
from runs import assert_same_training, only_run

from stylegan2ada_bmc.engine.engine import Engine
from stylegan2ada_bmc.engine.graphs import _Graph
from stylegan2ada_bmc.models.generator import Synthesis
from stylegan2ada_bmc.run import state
from stylegan2ada_bmc.snapshots import load_snapshot

TINY = ["--cmax=8", "--batch=4", "--workers=0", "--metrics=none", "--ops=native"]
BMC = ["--bmc-rho1=0.1", "--bmc-rho2=0.01"]
OTHERS = ["--nf-lambda=1", "--nf-buffer=2", "--pd-gain=1", "--negative-momentum=0.2"]


def train(pictures, outdir, *flags):
    output = succeed("train", f"--data={pictures}", f"--outdir={outdir}", *flags)
    assert "cuda:0, native ops" in output
    assert "CUDA graph" not in output
    return only_run(outdir)


@pytest.fixture
def replays(monkeypatch):
    calls, replay = [], _Graph.__call__
    monkeypatch.setattr(_Graph, "__call__", lambda self, passes: calls.append(self) or replay(self, passes))
    return calls


@pytest.mark.parametrize("cfg", ["cifar", "projected", "projected-fastgan", "dcgan", "resnet", "sngan"])
def test_each_family_continues_without_graphs_as_it_would_go_on_with_them(
    cfg, pictures, tmp_path, family_flags, replays
):
    flags = [*family_flags(cfg), "--device=auto", "--resolution=32", "--batch=2", "--d-steps=1", "--gamma=0", *BMC]
    whole = train(pictures, tmp_path / "whole", *flags, "--kimg=0.01")
    assert len(replays) >= 4
    parts = train(pictures, tmp_path / "parts", *flags, "--kimg=0.008")
    succeed("train", f"--resume={parts}", "--kimg=0.01", "--graphs=0")
    assert_same_training(parts, whole)


def test_a_run_with_every_controller_continues_exactly_and_logs_its_memory(pictures, tmp_path):
    flags = [*TINY, *BMC, *OTHERS, "--cond=1", "--batch-gpu=2", "--resolution=8"]
    whole, parts = (train(pictures, tmp_path / kimg, *flags, f"--kimg={kimg}") for kimg in ("0.02", "0.008"))
    succeed("train", f"--resume={parts}", "--kimg=0.02")
    assert_same_training(parts, whole)
    means = {name: entry["mean"] for name, entry in ticks(whole)[-1].items() if name != "timestamp"}
    assert means["Resources/peak_gpu_mem_reserved_gb"] >= means["Resources/peak_gpu_mem_gb"] > 0
    assert (means["Gradients/Gmain/log2_scale"], means["Gradients/G/not_finite"]) == (8, 0)
    assert " reserved " in (whole / "log.txt").read_text()
    assert "Carrying on" in succeed("train", f"--resume={parts}", "--kimg=0.024", "--device=cpu")


@pytest.mark.parametrize(("gamma", "added"), [(0, "Loss/r1_penalty"), (1, "Loss/D/nf")])
def test_a_rescue_frees_the_failed_engine_and_gets_graphs_again(pictures, tmp_path, monkeypatch, replays, gamma, added):
    engines, create, average = [], Engine.__init__, Engine._update_average

    def noted(engine, *arguments):
        assert not any(earlier() for earlier in engines)
        engines.append(weakref.ref(engine))
        replays.clear()
        create(engine, *arguments)

    def spoil(engine):
        average(engine)
        if len(engines) == 1 and engine.images_seen == 20:
            engine.D.output_layer.bias.data.fill_(torch.nan)

    monkeypatch.setattr(Engine, "__init__", noted)
    monkeypatch.setattr(Engine, "_update_average", spoil)
    flags = ["--cfg=dcgan", "--resolution=8", "--kimg=0.024", "--rescue=1", f"--gamma={gamma}"]
    run = train(pictures, tmp_path, *TINY, *flags)
    assert (len(engines), added in ticks(run)[-1], len(replays) >= 2) == (2, True, True)


def test_a_state_of_format_1_continues_on_a_gpu(tmp_path):
    run = shutil.copytree(REPO / "tests/formats/run-1", tmp_path / "run")
    assert "Carrying on" in succeed("train", f"--resume={run}", "--kimg=0.012", "--device=cuda")
    assert state.load_state(run, 12)[0]["trainer"]["loss_scales"]["Gmain"]["weight"] == 256


def test_two_processes_train_score_and_hand_over_to_one(pictures, tmp_path, resnet_flag):
    flags = [*TINY, *BMC, "--cfg=cifar", "--gamma=0", "--resolution=8", "--kimg=0.024", "--bmc-form=state"]
    scoring = ["--metrics=fd_resnet18", "--metric-samples=10", resnet_flag]
    result = script("train.py", f"--data={pictures}", f"--outdir={tmp_path}", *flags, *scoring, "--gpus=2")
    assert (result.returncode, result.stderr) == (0, "")
    run = only_run(tmp_path)
    common, shares = state.load_state(run, 24)
    assert [share["streams"]["device"] for share in shares] == ["cuda", "cuda"]
    assert common["trainer"]["loss_scales"]["Dmain"]["weight"] == 256  # as in one process
    assert "Finished" in succeed("train", f"--resume={run}", "--kimg=0.028", "--gpus=1")
    records = map(json.loads, (run / "metric-fd_resnet18.jsonl").read_text().splitlines())
    assert [record["num_gpus"] for record in records] == [2, 2, 1]


def test_apples_gpu_trains_continues_and_draws(pictures, tmp_path, resnet_flag):
    def on_mps(*arguments):
        result = script(*arguments, env=pretend_gpu.environment("mps"))
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    flags = [
        *TINY,
        *BMC,
        *OTHERS,
        "--ops=auto",
        "--cond=1",
        "--metrics=fd_resnet18",
        "--metric-samples=10",
        resnet_flag,
    ]
    output = on_mps("train.py", f"--data={pictures}", f"--outdir={tmp_path}", *flags, "--kimg=0.008")
    assert "mps:0, reference ops" in output
    run = only_run(tmp_path)
    assert "Finished" in on_mps("train.py", f"--resume={run}", "--kimg=0.012")
    assert len((run / "metric-fd_resnet18.jsonl").read_text().splitlines()) == 3
    on_mps("generate.py", f"--network={run}/best", "--seeds=1", "--class=0", f"--outdir={tmp_path}/out")
    assert Image.open(tmp_path / "out/seed0001.png").size == (16, 16)


NETWORK = f"--network={GOLDEN}/snapshot-ada-cond.pkl"


@pytest.mark.parametrize(
    "line",
    [["generate", "--seeds=0-2", "--grid=1", "--trunc=0.7"], ["style_mixing", "--rows=1", "--cols=2,3"]],
    ids=str,
)
def test_pictures_are_those_of_a_cpu(line, tmp_path):
    for device in ("cuda", "cpu"):
        succeed(*line, NETWORK, "--class=1", f"--device={device}", f"--outdir={tmp_path / device}")
    differences = [
        np.abs(np.asarray(Image.open(path), int) - Image.open(tmp_path / "cuda" / path.name)).max()
        for path in (tmp_path / "cpu").glob("*.png")
    ]
    assert 0 < max(differences) <= 0.02 * 255  # the golden data's bound for float16


def test_the_projector_descends_in_float32(tmp_path, pretrained, monkeypatch):
    succeed("generate", NETWORK, "--class=1", "--seeds=4", f"--outdir={tmp_path}")
    types, forward = set(), Synthesis.forward

    def noting_the_type(self, *args, **kwargs):
        hook = self.b32.register_forward_pre_hook(
            lambda _, inputs: types.add((inputs[0].dtype, inputs[0].requires_grad))
        )
        with hook:
            return forward(self, *args, **kwargs)

    monkeypatch.setattr(Synthesis, "forward", noting_the_type)
    flags = (
        f"--target={tmp_path}/seed0004.png",
        "--num-steps=3",
        f"--metric-weights=vgg16={pretrained('vgg16.tv_in1k')}",
    )
    succeed("projector", NETWORK, "--class=1", *flags, f"--outdir={tmp_path}/out")
    assert types == {(torch.float32, True), (torch.float16, False)}
    assert np.isfinite(np.load(tmp_path / "out/projected_w.npz")["w"]).all()


@pytest.fixture(scope="module")
def snapshot(pictures, tmp_path_factory):
    return last_snapshot(train(pictures, tmp_path_factory.mktemp("runs"), *TINY, "--cond=1", "--kimg=0.008"))


@pytest.mark.parametrize("metric", ["fd_resnet18", "pr50k3_full", "ppl_wend", "fid50k_full,kid50k_full,is50k"])
def test_metrics_are_measured(snapshot, metric, pretrained, resnet_flag, random_inception):
    inception = f"--metric-weights=inception={random_inception}"
    flags = f"--metrics={metric}", "--metric-samples=10", f"--metric-weights=vgg16={pretrained('vgg16.tv_in1k')}"
    output = succeed("calc_metrics", f"--network={snapshot}", "--device=cuda", *flags, resnet_flag, inception)
    records = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert len(records) == len(metric.split(","))
    assert np.isfinite([score for record in records for score in record["results"].values()]).all()


def test_a_gpus_snapshot_is_exported_and_fine_tuned(snapshot, pictures, tmp_path):
    succeed("export", f"--network={snapshot}", f"--dest={tmp_path}/network.pkl")
    exported, original = (load_snapshot(path).networks["G_ema"] for path in (tmp_path / "network.pkl", snapshot))
    torch.testing.assert_close(exported.tensors, original.tensors, rtol=0, atol=0)
    run = train(pictures, tmp_path / "runs", *TINY, "--cond=1", "--kimg=0.004", f"--resume={tmp_path}/network.pkl")
    assert load_snapshot(last_snapshot(run)).images_seen == 4
