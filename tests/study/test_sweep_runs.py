"""Which run is which in a sweep's folder, and workers that share one."""

import functools
import json
import os
import shutil
import signal
import time

import pytest
from compared_runs import compare, rows_of
from helpers import TINY, command, refusal, succeed, ticks
from jobs import Job

from stylegan2ada_bmc.config.stored_run import read_run
from stylegan2ada_bmc.engine.engine import Engine
from stylegan2ada_bmc.run.result import Run
from stylegan2ada_bmc.storage.sweep_index import read_index
from stylegan2ada_bmc.study.arm_record import Defaults


@pytest.fixture
def line(pictures, tmp_path, resnet_flag):
    flags = [flag for flag in TINY if "metrics" not in flag]
    flags += ["--kimg=0.016", "--metric-samples=10", resnet_flag, "--aug=noaug", "--z-dim=8", "--w-dim=8"]
    return "sweep", f"--data={pictures}", f"--outdir={tmp_path}/sweep", *flags


@pytest.fixture(autouse=True)
def without_charts(monkeypatch):
    """Drawing would take most of these tests' time. The workers in processes of their own still draw."""
    monkeypatch.setattr("stylegan2ada_bmc.run.callbacks.curves.Curves._draw", lambda *_: None)
    for module in ("report", "page"):
        monkeypatch.setattr(f"stylegan2ada_bmc.study.{module}.charts_of", lambda _: {})


def runs_in(folder):
    return sorted(folder.glob("0*"))


def written(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("0*/[nm]e*")}  # snapshots and scores


def gate(path, at_images):
    """Make a worker say that it has come so far in a run, and wait there until that file exists."""
    iterate = Engine.iterate

    def waiting(engine, *batch):
        if engine.images_seen == at_images and not path.exists():
            os.write(1, b"At the gate.\n")
            while not path.exists():
                time.sleep(0.01)
        iterate(engine, *batch)

    Engine.iterate = waiting


@pytest.fixture
def worker(tmp_path):
    jobs = []

    def start(*arguments, at_images=0):
        log = tmp_path / f"output{len(jobs)}"
        jobs.append(Job(log, *arguments, prepare=functools.partial(gate, tmp_path / "go", at_images)))
        return jobs[-1]

    yield start
    for job in jobs:
        job.process.kill()


def test_two_workers_finish_one_gamma_sweep_with_no_run_done_twice(line, worker, tmp_path):
    line, folder = (*line, "--gamma=0.1,10", "--seeds=0-1"), tmp_path / "sweep"
    jobs = [worker(*line), worker(*line, "--ops=reference", "--keep=5")]
    for job in jobs:
        job.wait_for("At the gate")
    (tmp_path / "go").touch()
    assert [job.status() for job in jobs] == [0, 0], [job.output for job in jobs]
    runs = runs_in(folder)
    assert [run.name[:5] for run in runs] == ["00000", "00001", "00002", "00003"]
    found = sorted((read_run(run).settings.gamma, read_run(run).settings.seed) for run in runs)
    assert found == [(0.1, 0), (0.1, 1), (10, 0), (10, 1)]
    assert sum(job.output.count("\ntick 0 ") for job in jobs) == 4
    assert not any("Continuing" in job.output for job in jobs)
    assert sorted("Wrote" in job.output for job in jobs) == [False, True]
    rows = [(row["setting"], row["seeds"], row["pairs"]) for row in rows_of(folder)]
    assert rows == [("gamma=0.1", "2", "0"), ("gamma=10", "2", "2")]
    report = (folder / "comparison.html").stat().st_mtime_ns
    assert "Every run is done" in succeed(*line)
    assert (folder / "comparison.html").stat().st_mtime_ns == report


def test_a_living_workers_run_is_left_to_it_and_a_killed_ones_is_continued(line, worker, tmp_path):
    line, folder = (*line, "--gamma=0.1,10", "--seeds=0"), tmp_path / "sweep"
    job = worker(*line, at_images=8).wait_for("At the gate")
    assert "Other workers have all that is left" in succeed(*line)
    assert not (folder / "comparison.html").exists()
    assert job.signal_group(signal.SIGKILL).status() == -signal.SIGKILL
    output = succeed(*line)
    assert "Carrying on from 0.008" in output
    assert "Run 2 of 2" not in output
    assert [len(ticks(run)) for run in runs_in(folder)] == [2, 2]
    assert len(rows_of(folder)) == 2


def test_an_interrupted_sweep_carries_on_with_its_data_elsewhere_and_then_extends(line, worker, pictures, tmp_path):
    line, folder = (*line, "--nf-lambda=0,1", "--seeds=0"), tmp_path / "sweep"
    job = worker(*line).wait_for("At the gate").signal_group(signal.SIGINT)
    (tmp_path / "go").touch()
    assert job.status() == 128 + signal.SIGINT, job.output
    assert "The sweep has stopped" in job.output
    line = (*line, f"--data={shutil.copytree(pictures, tmp_path / 'scratch')}")
    succeed(*line, "--kimg=0.024")
    assert [(row["setting"], row["kimg"]) for row in rows_of(folder)] == [
        ("no controller", "0.024"),
        ("nf-lambda=1", "0.024"),
    ]
    assert len(runs_in(folder)) == 2
    (tmp_path / "scratch" / "000.png").write_bytes((pictures / "001.png").read_bytes())
    assert "has changed since" in refusal(*line, "--kimg=0.024")


def test_arms_that_differ_only_in_length_or_in_passes_are_runs_of_their_own(line, tmp_path):
    line, folder = (*line, "--kimg=0.008,0.016", "--batch-gpu=4,8", "--seeds=0"), tmp_path / "sweep"
    assert "at each run's end" in succeed(*line)
    found = [(read_run(run).settings.kimg, read_run(run).settings.batch_gpu) for run in runs_in(folder)]
    assert found == [(0.008, 4), (0.008, 8), (0.016, 4), (0.016, 8)]
    rows, before = rows_of(folder), written(folder)
    assert [row["setting"] for row in rows] == [f"batch-gpu={size} kimg={kimg}" for kimg, size in found]
    assert [float(row["mean"]) for row in rows] == [
        Run(run).scores["fd_resnet18"][kimg] for run, (kimg, _) in zip(runs_in(folder), found, strict=True)
    ]
    assert compare(folder, "--at-ends")[0] == rows
    for record in folder.glob("0*/sweep-arm.json"):  # as in a folder that version 0.3.0 began
        record.unlink()
    assert "Every run is done" in succeed(*line)
    assert written(folder) == before


def test_a_worker_on_another_machine_keeps_the_sweeps_metric_samples_and_sizes(line, tmp_path, monkeypatch):
    line = [flag for flag in line if not flag.startswith(("--batch", "--metric-samples"))]
    monkeypatch.setattr("stylegan2ada_bmc.metrics.request.CPU_SAMPLES", 10)
    monkeypatch.setattr("stylegan2ada_bmc.metrics.request.FULL_SAMPLES", 12)
    (tmp_path / "one.toml").write_text("[[arms]]")
    line, folder = (*line, f"--config={tmp_path}/one.toml"), tmp_path / "sweep"
    with monkeypatch.context() as elsewhere:  # it takes itself for a machine with two GPUs
        elsewhere.setattr("stylegan2ada_bmc.study.sweep._own_defaults", lambda _: Defaults(device="cuda", gpus=2))
        succeed(*line, "--seeds=0", "--metrics=fd_resnet18")
    assert "was begun on cuda with --gpus=2" in succeed(*line, "--seeds=0-1", "--metrics=fd_resnet18")
    assert [read_run(run).settings.batch for run in runs_in(folder)] == [64, 64]
    assert [(row["seeds"], row["samples"]) for row in rows_of(folder)] == [("2", "12")]
    succeed(*line, "--seeds=2")
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("stylegan2ada_bmc.study.sweep._own_defaults", lambda _: Defaults(device="cuda", gpus=1))
        assert "Every run is done" in succeed(*line, "--seeds=2")


def test_each_seed_forks_its_own_trunk_and_the_differences_are_paired(line, tmp_path):
    trunks, arms = tmp_path / "trunks", tmp_path / "arms.toml"
    arms.write_text("[[arms]]")
    succeed(*line, f"--config={arms}", f"--outdir={trunks}", "--kimg=0.008", "--seeds=4,3")
    arms.write_text(f"fork = '{trunks}'\n[[arms]]\nname = 'as it was'\n[[arms]]\nname = 'PD'\npd-gain = 1")
    line, folder = (*line, f"--config={arms}"), tmp_path / "sweep"
    assert "has no run with the seed 5" in refusal(*line, "--seeds=3-5")
    succeed(*line, "--seeds=3-4")
    forks = [read_run(folder / listed["directory"]).settings for listed in read_index(folder)]
    assert [(fork.seed, fork.fork[:5], fork.pd_gain) for fork in forks] == [
        (3, "00001", 0),
        (3, "00001", 1),
        (4, "00000", 0),
        (4, "00000", 1),
    ]
    rows = rows_of(folder)
    assert [(row["setting"], row["seeds"], row["pairs"]) for row in rows] == [("as it was", "2", "0"), ("PD", "2", "2")]
    assert compare(folder)[0] == rows
    shutil.copytree(runs_in(trunks)[1], trunks / "00009-other")
    assert "several runs with the seed 3" in refusal(*line, "--seeds=3-4")
    assert "Every run is done" in succeed(*line, "--seeds=3-4", f"--fork={trunks}/0000[01]-*")


def test_forks_try_their_own_controllers_from_one_state_of_a_parent_that_trains_on(finished_run, tmp_path, resnet_flag):
    parent, folder = shutil.copytree(finished_run, tmp_path / finished_run.name), tmp_path / "sweep"
    flags = "--kimg=0.056", "--metric-samples=10", resnet_flag, "--device=cpu", "--seeds=0", "--bmc-rho2=0"
    line = "sweep", f"--fork={parent}", f"--outdir={folder}", *flags
    succeed(*line, "--bmc-rho1=1")
    succeed("train", f"--resume={parent}", "--kimg=0.048")
    succeed(*line, "--bmc-rho1=1,2")
    runs = [read_run(run).settings for run in runs_in(folder)]
    assert [(run.bmc_rho1, run.nf_lambda, run.parent["images"]) for run in runs] == [(0, 0, 40), (1, 0, 40), (2, 0, 40)]
    assert [row["pairs"] for row in rows_of(folder)] == ["0", "1", "1"]


def test_a_diverged_run_is_done_and_arms_on_other_data_get_a_report_of_their_own(line, tmp_path):
    (tmp_path / "arms.toml").write_text("[[arms]]\n[[arms]]\ngamma = 2\n[[arms]]\nresolution = '16x8'\nalpha = true")
    line, folder = (*line, f"--config={tmp_path}/arms.toml", "--seeds=0"), tmp_path / "sweep"
    iterate = Engine.iterate

    def failing(engine, *batch):
        iterate(engine, *batch)
        if engine.settings.gamma == 2:
            next(engine.G.parameters()).data.fill_(float("nan"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, "iterate", failing)
        succeed(*line)
    assert [row["diverged"] for row in rows_of(folder)] == ["0", "1"]
    assert len(rows_of(folder / "report-2")) == 1
    assert "Every run is done" in succeed(*line)


def test_a_sweep_from_a_network_finds_its_runs_again_without_it(line, finished_run, tmp_path):
    start = shutil.copy(Run(finished_run).snapshots[-1], tmp_path / "start.safetensors")
    line = [flag for flag in line if not flag.startswith(("--c", "--z", "--w-dim"))]
    line = *line, f"--resume={start}", "--kimg=0.008", "--gamma=1,2", "--seeds=0"
    succeed(*line)
    assert [read_run(run).settings.cmax for run in runs_in(tmp_path / "sweep")] == [8, 8]
    start.unlink()
    assert "Every run is done" in succeed(*line)


def test_a_ring_sweep_gives_what_the_lab_does_and_repeats_nothing(tmp_path):
    (tmp_path / "ring.toml").write_text("nf-lambda = [0.2, 2]\n[ring]\nsteps = 20")
    line = "sweep", f"--config={tmp_path}/ring.toml", f"--outdir={tmp_path}"
    assert "4 runs of --nf-lambda=0.2; --nf-lambda=2.0" in succeed(*line, "--seeds=0-1")
    flags = "--nf-lambda=2", "--seeds=0-1", "--steps=20", f"--outdir={tmp_path}", "--json"
    alone = json.loads(command("lab", "ring", *flags).stdout)["shifting_difference"]
    assert [run["scores"]["shifting_difference"] for run in read_index(tmp_path)[-2:]] == pytest.approx(alone, rel=1e-3)
    assert "Every run is done" in succeed(*line, "--seeds=0-1")
    assert "\n2 runs of --nf-lambda=0.2; --nf-lambda=2.0" in succeed(*line, "--seeds=0-2")
