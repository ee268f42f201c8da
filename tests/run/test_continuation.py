"""Stopping, killing and continuing runs, and the faults that they survive."""

import json
import random
import resource
import shlex
import shutil
import signal
import time

import pytest
import torch
from helpers import TINY, command, last_snapshot, refusal, succeed, ticks, train
from jobs import Job
from runs import CONTROLLED, assert_no_tick_twice, assert_same_training, extend, only_run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stylegan2ada_bmc.engine.engine import Engine
from stylegan2ada_bmc.engine.phases import Objectives
from stylegan2ada_bmc.run import state, symptoms
from stylegan2ada_bmc.snapshots import load_snapshot


def test_a_run_killed_at_twenty_random_moments_ends_bit_identical(pictures, tmp_path):
    flags = ["train", f"--data={pictures}", *TINY, *CONTROLLED, "--tick=0.024", "--snap=4"]
    rng, kills, kimg = random.Random(0), 0, 0.64

    def start(outdir, *more):
        return Job(
            tmp_path / "output", *flags, f"--outdir={tmp_path / outdir}", f"--kimg={kimg}", "--resume=auto", *more
        )

    while kills < 20:
        job = start("killed", "--state-minutes=0")  # it saves all the time, so kills land inside writes too
        job.wait_for(rng.choice(["Metrics:", "\ntick ", "\ntick "]))
        time.sleep(0.2 * rng.random())
        job.process.kill()
        assert job.status() in (-signal.SIGKILL, 0), job.output
        kills += job.status() != 0
        kimg += 0.32 * ("Finished" in job.output)
    for job in (start(outdir) for outdir in ("killed", "whole")):
        assert job.status() == 0, job.output
    killed, whole = only_run(tmp_path / "killed"), only_run(tmp_path / "whole")
    assert (killed / "log.txt").read_text().count("Carrying on") >= 10
    assert load_snapshot(last_snapshot(whole)).augment_p > 0
    assert_same_training(killed, whole)
    assert_no_tick_twice(killed)
    assert [path.name for path in killed.glob(".*")] == [".lock"]


@pytest.mark.parametrize("cfg", ["stylegan2", "projected", "projected-fastgan", "dcgan", "resnet", "sngan"])
def test_each_family_continues_exactly(cfg, pictures, tmp_path, family_flags):
    flags = [
        *family_flags(cfg),
        "--resolution=32",
        "--d-steps=2",
        "--batch-gpu=2",
        "--bmc-rho1=0.1",
        "--pd-gain=1",
        "--negative-momentum=0.2",
    ]
    for outdir, kimg in (("parts", 0.008), ("whole", 0.016)):
        succeed("train", f"--data={pictures}", f"--outdir={tmp_path / outdir}", f"--kimg={kimg}", *flags)
    succeed("train", f"--resume={only_run(tmp_path / 'parts')}", "--kimg=0.016")
    assert_same_training(only_run(tmp_path / "parts"), only_run(tmp_path / "whole"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT, signal.SIGHUP])
def test_a_signal_saves_and_is_the_exit_status(number, pictures, tmp_path):
    line = "train", f"--data={pictures}", f"--outdir={tmp_path}", *TINY, "--workers=1", "--tick=0.04"
    job = Job(tmp_path / "output", *line).wait_for("tick 1 ").signal_group(number)
    assert job.status() == 128 + number, job.output
    assert "Traceback" not in job.output
    assert state.saved_images(only_run(tmp_path))[0] >= 48
    assert f"--resume={only_run(tmp_path)} carries on" in job.output


def test_two_jobs_cannot_write_one_run(pictures, tmp_path):
    line = "train", f"--data={pictures}", f"--outdir={tmp_path}", *TINY, "--resume=auto"
    job = Job(tmp_path / "output", *line).wait_for("tick 0 ")
    try:
        assert "Another job is writing" in refusal(*line)
        assert "Another job is writing" in refusal("train", f"--resume={only_run(tmp_path)}")
    finally:
        assert job.signal_group(signal.SIGTERM).status() == 143


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / finished_run.name)


def test_a_truncated_newest_state_gives_way_to_the_one_before(run, tmp_path):
    intact = shutil.copytree(run, tmp_path / "intact")
    newest = max(run.glob("training-state-*"))
    newest.write_bytes(newest.read_bytes()[:-1])
    assert "Carrying on from 0.024" in extend(run)
    assert "Carrying on from 0.04" in extend(intact)
    assert_same_training(run, intact)
    assert_no_tick_twice(run)
    assert [path.name for path in sorted(run.glob("network-*"))] == [
        path.name for path in sorted(intact.glob("network-*"))
    ]
    for path in run.glob("training-state-*"):
        path.write_bytes(b"")
    assert "Every saved state" in command("train", f"--resume={run}").output


def little_room():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (7 * 2**20,) * 2)  # a snapshot fits, and a state does not


def test_a_write_that_runs_out_of_room_leaves_the_previous_state(run, tmp_path):
    job = Job(tmp_path / "output", "train", f"--resume={run}", "--kimg=0.056", prepare=little_room)
    assert job.status() == 1
    assert job.output.splitlines()[-1].startswith("Error: The training state could not be saved")
    assert "Carrying on from 0.04" in extend(run)
    assert_no_tick_twice(run)


@pytest.mark.parametrize("flag", ["--gamma=3", "--kimg=0.01", "--bmc-rho1=0.2", "--seed=1", "--cfg=cifar"])
def test_a_conflicting_flag_is_refused_by_name(run, flag):
    assert flag.partition("=")[0] in refusal("train", f"--resume={run}", flag)


def test_auto_continues_only_a_run_with_the_same_settings(finished_run, pictures, tmp_path):
    start = shutil.copy(last_snapshot(finished_run), tmp_path / "start")
    flags = "--resume=auto", f"--start-from={start}", "--cond=1"
    first = train(pictures, tmp_path / "runs", *flags)
    before = last_snapshot(first).stat().st_mtime_ns
    assert train(pictures, tmp_path / "runs", *flags, "--workers=1") == first
    assert last_snapshot(first).stat().st_mtime_ns == before
    assert train(pictures, tmp_path / "runs", *flags, "--seed=1") != first
    train(pictures, tmp_path / "runs", *flags, "--kimg=0.048")
    assert (len(list((tmp_path / "runs").iterdir())), state.saved_images(first)[0]) == (2, 48)
    start.unlink()
    assert "Carrying on from 0.048" in extend(first)


def test_tensorboard_forgets_ticks_that_are_run_again(pictures, tmp_path):
    run = train(
        pictures,
        tmp_path,
        "--batch=1000",
        "--mirror=1",
        "--aug=noaug",
        "--resolution=4",
        "--kimg=3",
        "--tick=1",
        "--snap=1",
    )
    max(run.glob("training-state-*")).unlink()
    time.sleep(1)  # event files are ordered by the second in their names
    extend(run, 3)
    assert [event.step for event in EventAccumulator(str(run)).Reload().Scalars("Progress/kimg")] == [1, 2, 3]


def test_keep_spares_the_best_and_an_interrupted_evaluation_is_redone(pictures, tmp_path, resnet_flag, monkeypatch):
    scores = iter([5, 1, 4, 3, 2, 2])
    monkeypatch.setattr("stylegan2ada_bmc.metrics.formulas.frechet_distance", lambda *_: next(scores))
    run = train(
        pictures,
        tmp_path,
        "--tick=0.008",
        "--snap=1",
        "--keep=2",
        "--metrics=fd_resnet18",
        "--metric-samples=10",
        resnet_flag,
    )
    assert [load_snapshot(path).images_seen for path in sorted(run.glob("network-*"))] == [16, 32, 40]
    assert (load_snapshot(run / "best").images_seen, state.saved_images(run)) == (16, [40, 32, 16])
    log = run / "metric-fd_resnet18.jsonl"
    log.write_bytes(log.read_bytes()[:-20])
    extend(run, 0.04)
    assert [json.loads(line)["kimg"] for line in log.read_text().splitlines()] == [0.008, 0.016, 0.024, 0.032, 0.04]


def spoil_from(monkeypatch, images, until=10**9):
    iterate, objective, now = Engine.iterate, Objectives.discriminator_main, []

    def spoilt(self, batch):
        loss, logged = objective(self, batch)
        return loss * (torch.inf if images <= now[-1] < until else 1), logged

    monkeypatch.setattr(Engine, "iterate", lambda self, *batch: now.append(self.images_seen) or iterate(self, *batch))
    monkeypatch.setattr(Objectives, "discriminator_main", spoilt)


def test_gradients_that_are_not_finite_are_counted_and_survived(pictures, tmp_path, monkeypatch):
    spoil_from(monkeypatch, 16, until=24)
    run = train(pictures, tmp_path)
    assert ticks(run)[1]["Gradients/D/not_finite"]["mean"] == 0.25
    assert "1 of D's 4 steps had gradients that were not finite." in (run / "log.txt").read_text()


def test_a_run_that_diverges_stops_and_keeps_its_last_good_state(pictures, tmp_path, monkeypatch):
    spoil_from(monkeypatch, 48)
    line = (
        "train",
        f"--data={pictures}",
        f"--outdir={tmp_path}",
        *TINY,
        "--tick=0.04",
        "--snap=1",
        "--loss=wgan",
        "--gamma=0",
        "--resume=auto",
    )
    result = command(*line)
    assert result.exit_code == 1
    for text in (result.stderr, (only_run(tmp_path) / "log.txt").read_text(), refusal(*line)):
        assert "a discriminator that no penalty bounds" in text
        assert "The last good state, at 0.048 kimg, is kept." in text
    assert len(ticks(only_run(tmp_path))) == 6
    monkeypatch.undo()
    program, *fork = shlex.split(result.stderr.partition("To go on from it: ")[2])
    assert (program, fork[-1]) == ("stylegan2ada-bmc", "--gamma=0.2")
    assert "Finished" in succeed(*fork, "--kimg=0.064")


def test_a_short_run_in_which_no_step_was_finite_has_not_finished(pictures, tmp_path, monkeypatch):
    spoil_from(monkeypatch, 0)
    result = command("train", f"--data={pictures}", f"--outdir={tmp_path}", *TINY, "--kimg=0.04", "--gamma=0")
    assert (result.exit_code, "Finished" in result.output) == (1, False)
    assert "most steps have gradients that are not finite" in (only_run(tmp_path) / "diverged.txt").read_text()


def test_weights_that_are_not_finite_are_never_saved(run, monkeypatch):
    monkeypatch.setattr(Engine, "_update_average", lambda self: self.D.b4.out.bias.fill_(torch.nan))
    assert "weights are not finite" in refusal(
        "train", f"--resume={run}", "--kimg=1", "--state-minutes=0", "--device=cpu"
    )
    assert state.saved_images(run)[0] == 40


def test_collapse_and_a_stuck_p_are_reported(run, monkeypatch):
    def break_down(self):
        self.augment.p.fill_(1)
        self.G.mapping.fc1.weight.zero_()

    monkeypatch.setattr(Engine, "_update_average", break_down)
    monkeypatch.setitem(symptoms._RULES, "collapse", symptoms._RULES["collapse"]._replace(patience=6))
    output = extend(run, 0.104)
    assert (output.count("collapse: G's images vary less"), output.count("p is stuck at its limit")) == (1, 1)


def test_running_out_of_memory_names_the_flag(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Objectives, "score", lambda *_: torch.empty(2**58))
        assert "a lower --batch-gpu" in refusal("train", f"--resume={run}", "--kimg=0.048")
    assert "2 pass(es) x 4" in succeed("train", f"--resume={run}", "--kimg=0.048", "--batch-gpu=4")
