"""The SLURM script and the manual's torchrun line, on the real torchrun. Scripts play SLURM's three commands."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from golden import REPO
from helpers import TINY
from runs import only_run
from torch.distributed.run import parse_args

from stylegan2ada_bmc.run import state
from stylegan2ada_bmc.runtime.launchers import LOOPBACK

STAND_INS = {
    "srun": 'while [[ $1 == --* ]]; do shift; done; echo $$ > task; exec "$@"',
    "scancel": 'kill -"${1#--signal=}" $(cat signalled)',
    "scontrol": '[ "$1" = show ] && echo 127.0.0.1 || echo "$@" > requeued',
    "torchrun": f'exec {shlex.quote(sys.executable)} -m torch.distributed.run --local-addr=127.0.0.1 "$@"',
}


def free_job_id():
    """The script takes its port from the job's number."""
    for number in range(os.getpid() % 9000, 10000):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", 20000 + number)):
                return str(number)


@pytest.fixture
def submit(tmp_path):
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {
        "SLURM_JOB_ID": free_job_id(),
        "SLURM_JOB_NODELIST": "node1",
        "SLURM_JOB_NUM_NODES": "1",
        "SLURM_GPUS_ON_NODE": "2",
        "GLOO_SOCKET_IFNAME": LOOPBACK,
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "PYTHONPATH": str(REPO),
        "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "0",  # stands for a save that takes over 30 seconds
    }
    jobs = []

    def start(*flags):
        with (tmp_path / "output").open("w") as output:
            line = ["bash", REPO / "examples/slurm.sbatch", *flags]
            jobs.append(psutil.Popen(line, cwd=tmp_path, env=environment, stdout=output, stderr=subprocess.STDOUT))
        return jobs[-1]

    yield start
    for job in jobs:
        if job.poll() is None:
            for process in (*job.children(recursive=True), job):
                process.kill()


def training(submit, pictures, tmp_path):
    """A job that is past its second tick, and its task on the node."""
    job = submit(f"--data={pictures}", "--outdir=my runs", *TINY, "--aug=fixed", "--p=0.5", "--tick=0.016")
    output, deadline = tmp_path / "output", time.monotonic() + 200
    while "tick 1 " not in output.read_text():
        assert job.poll() is None and time.monotonic() < deadline, output.read_text()
        time.sleep(0.05)
    return job, psutil.Process(int((tmp_path / "task").read_text()))


@pytest.mark.parametrize("reach", ["the task", "every process"])  # by SLURM's release and its SignalChildrenProcesses
def test_out_of_time_the_workers_save_unhurried_and_the_job_is_requeued(submit, pictures, tmp_path, reach):
    job, task = training(submit, pictures, tmp_path)
    output = tmp_path / "output"
    signalled = [task, *task.children(recursive=True)] if reach == "every process" else [task]
    (tmp_path / "signalled").write_text(" ".join(str(process.pid) for process in signalled))
    job.send_signal(signal.SIGUSR1)
    assert job.wait(200) == 0
    assert "Stopped, with the state at" in output.read_text()
    assert "Traceback" not in output.read_text()  # which a signalled torchrun ends with
    assert state.saved_images(only_run(tmp_path / "my runs"))[0] >= 24
    assert (tmp_path / "requeued").read_text().startswith("requeue ")


def test_a_job_that_is_stopped_in_good_time_has_the_workers_status(submit, pictures, tmp_path):
    job, task = training(submit, pictures, tmp_path)
    task.send_signal(signal.SIGUSR1)  # as `scancel --signal=USR1` does
    assert job.wait(200) == 128 + signal.SIGTERM
    assert "Traceback" not in (tmp_path / "output").read_text()
    assert state.saved_images(only_run(tmp_path / "my runs"))[0] >= 24
    assert not (tmp_path / "requeued").exists()


def test_a_run_that_finishes_as_the_time_runs_out_is_not_requeued(submit, tmp_path):
    (tmp_path / "scancel").write_text("#!/bin/bash\ntouch asked\n")
    (tmp_path / "torchrun").write_text("#!/bin/bash\ntouch started\nuntil [ -e asked ]; do sleep 0.05; done\n")
    job = submit()
    while not (tmp_path / "started").exists():
        assert job.poll() is None
        time.sleep(0.05)
    job.send_signal(signal.SIGUSR1)
    assert job.wait(200) == 0
    assert not (tmp_path / "requeued").exists()


def test_a_failed_run_fails_the_job_and_is_not_requeued(submit, tmp_path):
    (tmp_path / "torchrun").write_text("#!/bin/bash\nexit 3\n")
    assert submit().wait(200) == 3
    assert not (tmp_path / "requeued").exists()


def test_the_manuals_torchrun_lines_pass_every_flag_on():
    manual = Path(REPO, "docs/clusters.md").read_text().splitlines()
    lines = [shlex.split(line) for line in manual if line.startswith("torchrun --")]
    assert lines
    for line in lines:
        parsed = parse_args([*line[1:], "--p=0.5"])
        assert (parsed.training_script, parsed.training_script_args[-1]) == ("train.py", "--p=0.5")
