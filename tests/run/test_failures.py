"""A DCGAN whose D wins for good, with and without --rescue."""

import json
import os
import shlex
import shutil
import signal
from pathlib import Path

import pytest
from helpers import command, succeed, ticks
from jobs import Job
from runs import assert_no_tick_twice, assert_same_training, only_run, options

from stylegan2ada_bmc import Run
from stylegan2ada_bmc.config.stored_run import read_run
from stylegan2ada_bmc.engine.engine import Engine
from stylegan2ada_bmc.run import description, failure_log, rescue, state, symptoms
from stylegan2ada_bmc.run.callbacks import metrics
from stylegan2ada_bmc.snapshots import load_snapshot
from stylegan2ada_bmc.study import runs
from stylegan2ada_bmc.study.identity import settings_of

DCGAN = "--cfg=dcgan --cmax=8 --resolution=8 --batch=8 --workers=0 --metrics=none --device=cpu --tick=0.08 --snap=2"
STALLING = f"{DCGAN} --loss=minimax --dlr=0.02 --glr=0.00001 --kimg=0.8".split()


def be_impatient(setitem=dict.__setitem__):
    setitem(symptoms._RULES, "starved", symptoms._RULES["starved"]._replace(patience=30))


@pytest.fixture
def impatient(monkeypatch):
    be_impatient(monkeypatch.setitem)


def line(pictures, outdir, *flags):
    return "train", f"--data={pictures}", f"--outdir={outdir}", *STALLING, "--resume=auto", *flags


@pytest.fixture(scope="module")
def rescued(pictures, tmp_path_factory):
    outdir = tmp_path_factory.mktemp("rescued")
    with pytest.MonkeyPatch.context() as patch:
        be_impatient(patch.setitem)
        succeed(*line(pictures, outdir, "--rescue=1"))
    return only_run(outdir)


def files_of(run):
    paths = (path.relative_to(run) for path in run.rglob("*"))
    return {str(path) for path in paths if not path.name.startswith(("events.", "training-state", "progress"))}


def test_a_stall_is_reported_once_and_its_command_leads_where_a_rescue_does(impatient, pictures, tmp_path, rescued):
    output = succeed(*line(pictures, tmp_path / "it's"))
    run = only_run(tmp_path / "it's")
    assert (output.count("Training has failed"), "stall: D has won" in output) == (1, True)
    assert ticks(run)[-1]["Loss/D/loss"]["mean"] < 0.02 < ticks(rescued)[-1]["Loss/D/loss"]["mean"]
    assert "has not recovered from its stall" in output
    assert "has not recovered" not in (rescued / "log.txt").read_text()
    (setback,) = failure_log.recorded(run)
    assert state.saved_images(run)[2:] == [setback.good_state]
    program, *fork = shlex.split(output.partition("To go on from it: ")[2].splitlines()[0])
    assert (program, "Training has failed" in succeed(*fork)) == ("stylegan2ada-bmc", False)
    assert_same_training(max(run.parent.iterdir()), rescued)
    assert settings_of(options(run)) != settings_of(options(rescued))


def test_a_rescued_run_has_one_history_and_keeps_the_other_beside_it(rescued):
    (step,) = read_run(rescued).rescues
    assert (step.kind, step.changes, step.has_gone_back) == ("stall", {"gamma": 0.2}, True)
    assert (Run(rescued).finished, Run(rescued).settings.gamma, runs.read_run(rescued).rescues) == (True, 0, 1)
    assert_no_tick_twice(rescued)
    has_penalty = ["Loss/r1_penalty" in tick for tick in ticks(rescued)]
    assert has_penalty == [1000 * tick["Progress/kimg"]["mean"] > step.good_state + 1 for tick in ticks(rescued)]
    assert len(load_snapshot(Run(rescued).snapshots[-1]).options["rescues"]) == 1
    failed = rescued / "failed-1"
    assert load_snapshot(Run(failed).snapshots[-1]).images_seen == state.saved_images(failed)[0] == step.noticed_at
    assert [one.noticed_at for one in failure_log.recorded(failed)] == [step.noticed_at]
    assert (failure_log.recorded(rescued), read_run(failed).rescues) == ([], ())


def test_a_stall_that_a_penalty_does_not_prevent_is_ended_by_bmc(impatient, pictures, tmp_path):
    output = succeed(*line(pictures, tmp_path, "--rescue=1", "--gamma=1e-9"))
    run = only_run(tmp_path)
    (step,) = read_run(run).rescues
    assert (step.kind, step.changes["bmc_form"], "has not recovered" in output) == ("stall", "tethered", False)
    assert ticks(run / "failed-1")[-1]["Loss/D/loss"]["mean"] < 0.02 < ticks(run)[-1]["Loss/D/loss"]["mean"]


def test_a_fork_of_a_rescued_run_keeps_its_damping(rescued, tmp_path):
    assert "R1 0.2" in succeed("train", f"--fork={rescued}", f"--outdir={tmp_path}", "--kimg=1", "-n")


class KillAt:
    """SIGKILL, at the start of some call of a function."""

    def __init__(self, place, call):
        self.place, self.call = place, call

    def __call__(self):
        be_impatient()
        owner, name = {
            "begin": (rescue, "begin"),
            "copy": (shutil, "copyfile"),
            "move": (Path, "rename"),
            "options": (description, "write_options"),
            "iteration": (Engine, "iterate"),
        }[self.place]
        function, calls = getattr(owner, name), []

        def counted(*arguments):
            calls.append(None)
            if len(calls) == self.call:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments)

        setattr(owner, name, counted)


def test_a_run_killed_at_each_stage_of_its_rescue_ends_bit_identical(impatient, pictures, tmp_path, rescued):
    arguments = line(pictures, tmp_path / "runs", "--rescue=1", "--state-minutes=0")
    stages = [("iteration", 25), ("begin", 1), ("copy", 2), ("move", 2), ("options", 2), ("iteration", 25)]
    for place, call in stages:
        job = Job(tmp_path / "output", *arguments, prepare=KillAt(place, call))
        assert job.status() == -signal.SIGKILL, job.output
        assert rescue.is_under_way(only_run(tmp_path / "runs")) == (place != "iteration")
    succeed(*arguments)
    run = only_run(tmp_path / "runs")
    assert_same_training(run, rescued)
    assert (read_run(run).rescues, files_of(run)) == (read_run(rescued).rescues, files_of(rescued))
    assert_no_tick_twice(run)


def test_two_processes_are_rescued_together(pictures, tmp_path):
    job = Job(tmp_path / "output", *line(pictures, tmp_path, "--rescue=1", "--gpus=2", "--kimg=5", "--snap=20"))
    job.wait_until(lambda: "tick 2 " in job.output.partition("Rescue 1 of")[2]).signal_group(signal.SIGTERM)
    assert job.status() == 128 + signal.SIGTERM, job.output
    run = only_run(tmp_path)
    (step,) = read_run(run).rescues
    assert len(state.load_state(run / "failed-1", step.noticed_at)[1]) == 2
    assert "Loss/r1_penalty" in ticks(run)[-1]


def test_a_signal_waits_until_the_run_has_gone_back(impatient, pictures, tmp_path, monkeypatch):
    begin = rescue.begin
    monkeypatch.setattr(rescue, "begin", lambda *arguments: signal.raise_signal(signal.SIGTERM) or begin(*arguments))
    assert command(*line(pictures, tmp_path, "--rescue=1")).exit_code == 128 + signal.SIGTERM
    (step,) = read_run(only_run(tmp_path)).rescues
    assert (step.has_gone_back, state.saved_images(only_run(tmp_path))[0]) == (True, step.good_state)


def test_the_attempts_are_bounded(pictures, tmp_path, monkeypatch):
    def spoil(engine):
        if engine.images_seen >= 16:
            engine.D.output_layer.bias.data.fill_(float("nan"))

    monkeypatch.setattr(Engine, "_update_average", spoil)
    result = command(*line(pictures, tmp_path, "--rescue=1", "--tick=0.008", "--snap=1"))
    run = only_run(tmp_path)
    assert (result.exit_code, "Training has diverged" in (run / "diverged.txt").read_text()) == (1, True)
    assert [next(iter(step.changes)) for step in read_run(run).rescues] == ["gamma", "nf_lambda", "bmc_rho1", "glr"]
    assert [step.changes.get("dlr") for step in read_run(run).rescues] == [None, None, None, 0.01]
    assert sorted(path.name for path in run.glob("failed-*")) == [f"failed-{number}" for number in range(1, 5)]


@pytest.mark.parametrize("is_rescued", [False, True])
def test_a_decline_leads_back_to_the_best_score(pictures, tmp_path, monkeypatch, resnet_flag, is_rescued):
    scores = iter([90, 50, 60, 60, 70, 80, 45, 44, 43, 42])

    def evaluate(request, *_):
        return {"metric": request.name, "results": {request.name: next(scores)}}

    monkeypatch.setattr(metrics, "evaluate", evaluate)
    flags = [
        "--cfg=auto",
        "--cbase=64",
        "--dlr=0.0002",
        "--tick=0.008",
        "--snap=1",
        "--kimg=0.048",
        "--metrics=fd_resnet18",
    ]
    arguments = line(pictures, tmp_path, *flags, resnet_flag, f"--rescue={is_rescued}")
    output = succeed(*arguments) + succeed(*arguments)
    run = only_run(tmp_path)
    assert output.count("decline: it has scored 70.00 and 80.00, after 50.00 at 0.016 kimg") == 1
    assert not rescue.is_under_way(run)
    if is_rescued:
        assert list(Run(run).scores["fd_resnet18"].values()) == [90, 50, 45, 44, 43, 42]
        assert (run / "best").resolve() == Run(run).snapshots[-1].resolve()
    else:
        assert (f"--fork={run}@16 --nf-lambda=0.2" in output, state.saved_images(run)) == (True, [48, 40, 16])
        assert json.loads((run / "failures.jsonl").read_text())["good_state"] == 16
