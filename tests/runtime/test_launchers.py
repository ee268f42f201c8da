"""What a user is told when one of several processes fails, and what the process that starts them may touch."""

import os
import subprocess
import sys
import time

import pretend_gpu
import pytest
import torch
import torch.distributed as distributed
from golden import REPO
from helpers import TINY, last_snapshot

from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.runtime import children, launchers
from stylegan2ada_bmc.runtime.processes import Failure, Processes

CPU = torch.device("cpu")
NCCL_ERROR = (
    "NCCL error in: NCCLUtils.cpp:94, unhandled system error, NCCL version 2.28.9\n"
    "ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error.\n"
    "Last error:\nError while creating shared memory segment /dev/shm/nccl-x (size 9637888)"
)


def fail_as_nccl_does(*_, **__):
    raise distributed.DistBackendError(NCCL_ERROR)


def second_fails(processes, fault):
    if processes.is_main:
        if fault == "nccl":
            time.sleep(3600)  # as one that waits in NCCL does, until it is ended
    elif fault == "nccl":
        distributed.all_reduce = fail_as_nccl_does
    else:
        raise ZeroDivisionError("first line\nsecond line")
    processes.average(torch.ones(1))


def test_nccls_whole_message_reaches_the_parent(monkeypatch):
    monkeypatch.setattr(children, "_SECONDS_TO_END", 0)
    with pytest.raises(InputError) as caught:
        launchers.run_in_processes(second_fails, ["nccl"], CPU, 2)
    assert str(caught.value).endswith(NCCL_ERROR)


def test_a_childs_traceback_comes_before_the_others_lost_contact():
    with pytest.raises(RuntimeError, match=r"(?s)Process 1 failed.*second_fails.*first line\nsecond line"):
        launchers.run_in_processes(second_fails, ["bug"], CPU, 2)


def test_work_done_together_keeps_an_errors_later_lines():
    with pytest.raises(Failure) as caught:
        Processes(CPU).together(fail_as_nccl_does)
    assert str(caught.value) == NCCL_ERROR


def test_when_gloo_cannot_connect_its_variable_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "no-such-link")
    meeting_point = (tmp_path / "meeting").as_uri()
    with (
        pytest.raises(InputError, match=r"(?s)set GLOO_SOCKET_IFNAME.*no-such-link"),
        launchers._group(CPU, 0, 1, meeting_point),
    ):
        pass


# Runs a command up to where it would start its workers, and prints whether it has put anything on a card by then.
UP_TO_THE_LAUNCH = """
import sys
from pretend_gpu import placement
from stylegan2ada_bmc.runtime import launchers
from stylegan2ada_bmc.cli import main

def report(work, arguments, device, count):
    print("Launching", count, "on", device, "after", placement.memory.peak_allocated, "bytes")
    sys.exit()

launchers.run_in_processes = report
main()
"""


def up_to_the_launch(*arguments, **variables):
    line = [sys.executable, "-c", UP_TO_THE_LAUNCH, *map(str, arguments), "--device=cuda", "--gpus=2"]
    return subprocess.run(line, env=pretend_gpu.environment() | variables, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize("command", ["train", "sweep", "calc_metrics"])
def test_the_launching_process_puts_nothing_on_a_card(command, pictures, finished_run, resnet_flag, tmp_path):
    flags = [f"--data={pictures}", f"--outdir={tmp_path}", *TINY, "--nf-lambda=0.2"]
    if command == "calc_metrics":
        flags = [f"--network={last_snapshot(finished_run)}"]
    result = up_to_the_launch(command, *flags, "--metrics=fd_resnet18", resnet_flag)
    assert "Launching 2 on cuda:0 after 0 bytes" in result.stdout, result.stdout + result.stderr
    assert command == "calc_metrics" or "cuda:0, native ops" in result.stdout


def test_kernels_that_are_insisted_on_are_still_checked_before_anything_is_written(pictures, tmp_path):
    flags = f"--data={pictures}", f"--outdir={tmp_path}", *TINY, "--ops=native"
    result = up_to_the_launch("train", *flags, CXX="false")
    assert result.stderr.startswith("Error: --ops=native needs the kernels, but")
    assert not any(tmp_path.iterdir())


def test_no_thread_of_the_group_is_left_when_python_exits(tmp_path):
    code = f"""
import psutil, torch
from stylegan2ada_bmc.runtime import launchers
before = psutil.Process().num_threads()
with launchers._group(torch.device("cpu"), 0, 1, {(tmp_path / "meeting").as_uri()!r}):
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])
    during = psutil.Process().num_threads()
print(during > before, psutil.Process().num_threads() - before)
"""
    environment = os.environ | {"GLOO_SOCKET_IFNAME": launchers.LOOPBACK}
    result = subprocess.run([sys.executable, "-c", code], cwd=REPO, env=environment, capture_output=True, text=True)
    assert result.stdout == "True 0\n", result.stderr


MORE_THAN_A_PIPE_HOLDS = "a compiler's complaint\n" * 50_000


def complain(_processes):
    raise InputError(MORE_THAN_A_PIPE_HOLDS)


def test_a_long_result_arrives():
    assert launchers.run_apart(MORE_THAN_A_PIPE_HOLDS.upper) == MORE_THAN_A_PIPE_HOLDS.upper()


def test_a_long_error_of_every_process_arrives():
    with pytest.raises(InputError) as caught:
        launchers.run_in_processes(complain, [], CPU, 2)
    assert str(caught.value) == MORE_THAN_A_PIPE_HOLDS
