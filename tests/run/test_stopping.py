"""Ordinary accidents that end a run: each saves the state, and none looks like a finished run."""

import os
import pty
import signal
import subprocess
import sys
import time

import psutil
import pytest
from golden import REPO
from helpers import TINY, ticks
from jobs import Job
from runs import only_run

from stylegan2ada_bmc.run import state


@pytest.fixture
def line(pictures, tmp_path):
    return ["train", f"--data={pictures}", f"--outdir={tmp_path}", *TINY, "--tick=0.04"]


def assert_nothing_was_lost(outdir):
    run = only_run(outdir)
    assert state.saved_images(run)[0] >= max(48, round(1000 * ticks(run)[-1]["Progress/kimg"]["mean"]))
    assert "Stopped, with the state at" in (run / "log.txt").read_text()


def test_a_closed_standard_output(line, tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, REPO / "train.py", *line[1:]], **pipes) as process:
        next(text for text in process.stdout if text.startswith("tick 1 "))
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 128 + signal.SIGPIPE)
    assert_nothing_was_lost(tmp_path)


def log_in():
    os.login_tty(0)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.mark.parametrize("gpus", [1, 2])
def test_a_terminal_that_hangs_up(line, tmp_path, gpus):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    command = [sys.executable, REPO / "train.py", *line[1:], f"--gpus={gpus}"]
    with subprocess.Popen(command, **streams, preexec_fn=log_in) as process:
        os.close(theirs)
        seen = b""
        while b"tick 1 " not in seen:
            seen += os.read(ours, 1024)
        os.close(ours)
        assert process.wait() in (128 + signal.SIGHUP, 128 + signal.SIGPIPE)  # whichever it meets first
    assert_nothing_was_lost(tmp_path)


def as_nohup_does():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def test_under_nohup_a_hang_up_changes_nothing(line, tmp_path):
    job = Job(tmp_path / "output", *line, "--kimg=0.16", prepare=as_nohup_does).wait_for("tick 1 ")
    assert job.signal_group(signal.SIGHUP).status() == 0
    assert "Finished" in job.output


def test_a_killed_loader(line, tmp_path):
    job = Job(tmp_path / "output", *line, "--workers=1").wait_for("tick 1 ")
    time.sleep(0.02)  # into an iteration
    for child in psutil.Process(job.process.pid).children():
        child.kill()
    assert job.status() == 1
    assert "Traceback" not in job.output
    assert job.output.splitlines()[-1].startswith("Error: The pictures could not be loaded")
    assert_nothing_was_lost(tmp_path)
