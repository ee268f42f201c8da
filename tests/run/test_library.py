"""stylegan2ada_bmc.train and callbacks."""

import json
import logging
import os
import signal
import sys
import threading
import warnings

import pytest
import torch
from golden import REPO
from helpers import succeed
from runs import assert_same_training

import stylegan2ada_bmc as gan
from stylegan2ada_bmc import Callback, InputError, Run, Settings, Verdict, ops
from stylegan2ada_bmc.engine.engine import Engine
from stylegan2ada_bmc.run import state


@pytest.fixture
def tiny(pictures, tmp_path):
    sizes = {"cbase": 64, "cmax": 8, "z_dim": 8, "w_dim": 8, "batch": 8, "kimg": 0.04, "tick": 0.016}
    return sizes | {"data": pictures, "outdir": tmp_path / "runs", "workers": 0, "metrics": [], "device": "cpu"}


def test_the_call_the_object_the_file_the_flags_and_a_repeat_give_the_same_bits(tiny, tmp_path):
    values = tiny | {"bmc_rho1": 0.1, "nf_lambda": 1, "cond": True, "metrics": "none"}
    called = gan.train(**values)
    (tmp_path / "run.toml").write_text(Settings(**values).to_toml())
    gan.train(Settings(**values))
    succeed("train", f"--config={tmp_path}/run.toml")
    succeed("train", *(f"--{name.replace('_', '-')}={value}" for name, value in values.items()))
    succeed("train", f"--config={called.directory}", f"--outdir={tiny['outdir']}")
    others = sorted(tiny["outdir"].iterdir())[1:]
    assert len(others) == 4
    for other in others:
        assert_same_training(called.directory, other)
    reseeded = gan.train(called.settings, seed=1, outdir=tmp_path)
    with pytest.raises(AssertionError):
        assert_same_training(called.directory, reseeded.directory)


def test_a_fork_can_be_repeated(tiny):
    parent = gan.train(**tiny | {"kimg": 0.008})
    fork = gan.train(fork=parent.directory, kimg=0.024, gamma=3, bmc_rho1=0.1)
    gan.train(resume=parent.directory, kimg=0.016)
    assert_same_training(fork.directory, gan.train(config=fork.directory).directory)


class EarlyStopping(Callback):
    """Stops at the second score that it hears of, and notes all that it hears."""

    def __init__(self):
        self.heard, self.scores = [], []

    def on_start(self, training):
        self.heard.append(f"start {training.images_seen} {training.is_new}")

    def on_tick(self, training, statistics):
        self.heard.append(f"tick {training.tick} {statistics['Loss/scores/fake']['num']}")

    def on_snapshot(self, training, path):
        self.heard.append(f"snapshot {path.is_file()}")

    def on_scores(self, training, scores):
        self.scores.append(scores["fd_resnet18"])
        return Verdict.STOP if len(self.scores) == 2 else None

    def on_end(self, training):
        self.heard.append(training.status)

    def state_dict(self):
        return {"scores": self.scores}

    def load_state_dict(self, state):
        self.scores = state["scores"]


def test_a_callback_hears_everything_stops_the_run_and_keeps_its_state(tiny, pretrained):
    scored = {"metrics": ["fd_resnet18"], "metric_weights": {"resnet18": pretrained("resnet18.a1_in1k")}}
    first, second = EarlyStopping(), EarlyStopping()
    run = gan.train(callbacks=[first], **tiny | scored, metric_samples=10, snap=1)
    assert first.heard == ["start 0 True", "tick 0 16", "snapshot True", "tick 1 32", "snapshot True", "stopped"]
    assert not run.finished
    assert run.scores == {"fd_resnet18": dict(zip((0.008, 0.024), first.scores, strict=True))}
    assert run.best == run.snapshots[first.scores.index(min(first.scores))]
    gan.train(resume=run.directory, callbacks=[second])
    assert (second.heard, second.scores) == (["start 24 False", "stopped"], first.scores)
    assert gan.train(resume=run.directory).finished
    assert [tick["Progress/kimg"] for tick in Run(str(run.directory)).statistics] == [0.008, 0.024, 0.04]


def test_a_callback_can_hold_back_the_state_and_hears_of_a_failure(tiny):
    class Doubter(Callback):
        def on_tick(self, training, statistics):
            if training.tick == 2:
                raise KeyError("mine")
            return Verdict.DO_NOT_SAVE if training.tick == 1 else None

        def on_end(self, training):
            self.status, self.directory = training.status, training.directory

    doubter = Doubter()
    with pytest.raises(KeyError, match="mine"):
        gan.train(callbacks=[doubter], **tiny, snap=1)
    assert (doubter.status, state.saved_images(doubter.directory)) == ("failed", [8])


def switches():
    loggers = [logging.getLogger(name) for name in ("", "stylegan2ada_bmc", "urllib3", "timm")]
    return {
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "logging": [(logger.level, logger.propagate, list(logger.handlers)) for logger in loggers],
        "torch": (torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_num_threads()),
        "random": torch.get_rng_state().tolist(),
        "ops": ops.backend._mode,
        "warnings": list(warnings.filters),
    }


def test_a_call_neither_heeds_nor_changes_the_callers_switches(tiny, capsys):
    plain = gan.train(**tiny | {"workers": 1})
    assert "Finished" in capsys.readouterr().out
    ops.set_backend("reference")
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            before = switches()
            run = gan.train(**tiny | {"workers": 1}, quiet=True)
            assert switches() == before
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same_training(plain.directory, run.directory)
    assert capsys.readouterr().out == ""
    assert "Finished" in (run.directory / "log.txt").read_text()


def test_ctrl_c_saves_the_state_and_then_interrupts_the_caller(tiny):
    class Impatient(Callback):
        def on_iteration(self, training):
            if training.images_seen == 16:
                os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            gan.train(callbacks=[Impatient()], **tiny)
    finally:
        signal.signal(signal.SIGINT, before)
    assert state.saved_images(next(tiny["outdir"].iterdir()))[0] == 16


def test_it_trains_in_another_thread(tiny):
    runs = []
    thread = threading.Thread(target=lambda: runs.append(gan.train(**tiny | {"kimg": 0.008})))
    thread.start()
    thread.join()
    assert runs[0].finished


def test_the_engine_opens_no_file_of_the_run(tiny, monkeypatch):
    opened, is_iterating, iterate = [], [], Engine.iterate

    def watched(self, *batch):
        is_iterating.append(True)
        iterate(self, *batch)
        is_iterating.clear()

    sys.addaudithook(
        lambda event, details: opened.append((bool(is_iterating), details[0])) if event == "open" else None
    )
    monkeypatch.setattr(Engine, "iterate", watched)
    gan.train(**tiny, nf_lambda=1, cond=True)
    places = str(tiny["data"]), str(tiny["outdir"])
    assert {inside for inside, path in opened if str(path).startswith(places)} == {False}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gama": 1}, "Did you mean gamma"),
        ({"callbacks": [EarlyStopping]}, "takes instances"),
        ({"settings": {"cfg": "demo"}}, "either a Settings"),
        ({"generator": torch.nn.Identity()}, "takes a subclass"),
        ({"loss": gan.Objective(min, max)}, "by name"),
        ({"gpus": 2, "callbacks": [type("Locked", (Callback,), {"lock": threading.Lock()})()]}, "cannot be sent"),
    ],
)
def test_a_faulty_call_says_why_and_makes_nothing(tiny, arguments, message):
    with pytest.raises(InputError, match=message):
        gan.train(**tiny, **arguments)
    assert not tiny["outdir"].exists()


def test_a_notebook_trains_twice_and_sends_its_own_classes_to_two_processes(tiny, tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = [
        f"import stylegan2ada_bmc as gan\ntiny = {json.loads(json.dumps(tiny, default=str))!r}",
        "class Second(gan.Callback):\n    def on_tick(self, training, _): return training.tick and gan.Verdict.STOP",
        "print('finished:', gan.train(**tiny).finished)",
        "print('ticks:', len(gan.train(callbacks=[Second()], gpus=2, **tiny).statistics))",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    client = nbclient.NotebookClient(notebook, timeout=200, kernel_name="python3")
    client.execute(cwd=REPO, env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    shown = ["".join(output.get("text", "") for output in cell.outputs) for cell in notebook.cells]
    assert "tick 2 " in shown[2]
    assert "finished: True" in shown[2]
    assert "ticks: 2" in shown[3]
