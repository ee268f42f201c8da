import subprocess
import sys
import time

import pytest
import torch
from helpers import train

from stylegan2ada_bmc.run.callbacks import threads
from stylegan2ada_bmc.runtime import load
from stylegan2ada_bmc.runtime.load import Reading


@pytest.fixture
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def readings(busy_cores):
    """Of four cores, a second apart, and all long ago."""
    others, start = 0.0, time.monotonic() - 1000
    for second, busy in enumerate([0, *busy_cores]):
        others += busy
        yield Reading(start + second, 4, others)


@pytest.mark.parametrize(
    ("busy_cores", "expected"),
    [
        ([0.2, 0.25, 0.2], [4, 4, 4]),
        ([0, 3, 0, 3, 0], [4, 4, 4, 4, 4]),
        ([0.5, 0.5, 1, 1], [4, 3, 3, 3]),
        ([4, 4, 0, 4, 0, 0], [4, 1, 1, 1, 1, 4]),
        ([-9, -9], [4, 4]),  # where the system counts nothing
    ],
)
def test_threads_follow_a_load_that_lasts(four_threads, busy_cores, expected):
    callback, taken = threads.Threads(readings(busy_cores).__next__), []
    callback.on_start(None)
    for _ in busy_cores:
        callback.on_iteration(None)
        taken.append(torch.get_num_threads())
    callback.on_end(None)
    assert taken == expected
    assert torch.get_num_threads() == 4


@pytest.mark.parametrize("is_fixed", [False, True])
def test_a_run_gives_way_and_says_so_unless_its_threads_are_fixed(
    four_threads, pictures, tmp_path, monkeypatch, is_fixed
):
    torch.set_num_threads(2)
    monkeypatch.setattr(threads.Threads.__init__, "__defaults__", (readings([3] * 9).__next__,))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    if not is_fixed:
        monkeypatch.delenv("OMP_NUM_THREADS")
    log = (train(pictures, tmp_path, "--kimg=0.016") / "log.txt").read_text()
    assert log.count("takes 1 of its 2 threads") == (0 if is_fixed else 1)


def test_a_childs_work_is_not_another_programs(monkeypatch):
    counted = load.psutil.cpu_times(percpu=True)
    monkeypatch.setattr(load.psutil, "cpu_times", lambda percpu: counted)
    work = "import time\nwhile time.process_time() < 0.5: pass\nprint(flush=True)\ninput()"
    before = load.read_load()
    with subprocess.Popen([sys.executable, "-c", work], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        during = load.read_load()
        child.communicate(b"\n")
    assert during.others < before.others - 0.45
    assert load.read_load().others <= during.others
