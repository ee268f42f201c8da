"""Several real processes on one run."""

import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
import torch
from golden import REPO, assert_near
from helpers import TINY, succeed, ticks
from jobs import FORKS, Job
from runs import CONTROLLED, assert_no_tick_twice, assert_same_training, only_run

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.controllers import NegativeFeedback
from stylegan2ada_bmc.controllers.negative_feedback import ReplayBuffer
from stylegan2ada_bmc.run import state
from stylegan2ada_bmc.run.assembly import new_engine
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.runtime import launchers
from stylegan2ada_bmc.runtime.launchers import LOOPBACK
from stylegan2ada_bmc.runtime.processes import Processes

CPU = torch.device("cpu")


def gradients_on_fixed_samples(processes, flags, order):
    """Each phase's gradient in two iterations, with nothing left to chance but BMC's noise."""
    rng = torch.Generator().manual_seed(0)
    pixels, z = torch.randint(256, (16, 3, 16, 16), generator=rng)[order], torch.randn(16, 512, generator=rng)[order]
    pixels, z, labels = (
        tensor.chunk(processes.count)[processes.rank] for tensor in (pixels, z, torch.eye(3)[order % 3])
    )
    engine, found = new_engine(plan_run(Settings(**flags)), processes), []
    size = engine.settings.batch_gpu
    latents, classes = (iter(tensor.split(size) * 4) for tensor in (z, labels))
    engine.objectives.normal, engine.draw_labels = lambda *_: next(latents), lambda _: next(classes)
    synthesis = engine.G.synthesis.forward
    engine.G.synthesis.forward = lambda ws, rng: synthesis(ws, "const")
    for buffer in engine.controllers[1].children():  # NF replays the newest samples
        buffer._pick = lambda count, rng, buffer=buffer: torch.arange(buffer.filled - count, buffer.filled)
    for optimizer in engine.optimizers.values():
        optimizer.rule.step = lambda optimizer=optimizer: found.append(optimizer.gradient.clone())
    for _ in range(2):
        engine.iterate(pixels, labels)
    return [*found, engine.D.output_layer.weight.detach(), engine.controllers[0].beyond_lately]


def as_rank(rank, flags, folder):
    with launchers._group(CPU, rank, 2, (folder / "meeting").as_uri()) as processes:
        torch.save(gradients_on_fixed_samples(processes, flags, torch.arange(16)), folder / f"{rank}.pt")


@pytest.mark.parametrize("form", ["gradual", "tethered", "state"])
def test_two_processes_of_two_passes_give_one_processs_gradients(pictures, tmp_path, form):
    flags = {"data": str(pictures), "cbase": 64, "cmax": 8, "batch": 16, "cond": True, "aug": "noaug", "device": "cpu"}
    flags |= {"metrics": (), "style_mixing": 0, "pl_weight": 0, "gamma": 5, "mbstd": 4, "fp32": True}
    flags |= {"bmc_rho1": 0.5, "bmc_rho2": 0.2, "bmc_form": form, "nf_lambda": 1, "pd_gain": 2}
    if form == "gradual":
        flags["bmc_limit"] = 0.02  # two pairs of one process lie beyond it, and one of the other
    workers = [
        FORKS.Process(target=as_rank, args=(rank, flags | {"gpus": 2, "batch_gpu": 4}, tmp_path)) for rank in (0, 1)
    ]
    for worker in workers:
        worker.start()
    # One pass of 16 groups its samples by stride, so this order gives it the same four groups.
    expected = gradients_on_fixed_samples(Processes(CPU), flags, torch.arange(16).view(4, 4).T.flatten())
    assert len(expected) == 7
    for rank, worker in enumerate(workers):
        worker.join()
        for found, wanted in zip(torch.load(tmp_path / f"{rank}.pt"), expected, strict=True):
            assert_near(found, wanted, 2e-4)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def ranks(tmp_path, count, *arguments):
    """Processes with the environment that torchrun gives them."""
    shared = {
        "WORLD_SIZE": str(count),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "GLOO_SOCKET_IFNAME": LOOPBACK,
    }
    return [
        Job(
            tmp_path / f"rank{rank}",
            "train",
            *arguments,
            environment=shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
        )
        for rank in range(count)
    ]


def finish(jobs):
    assert [job.status() for job in jobs] == [0] * len(jobs), [job.output for job in jobs]


def test_two_torchrun_nodes_and_a_run_in_parts_give_the_same_bits(pictures, tmp_path):
    flags = f"--data={pictures}", *TINY, *CONTROLLED, "--batch-gpu=2", "--resume=auto"
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK}
    nodes = [
        subprocess.Popen(
            [*launcher, f"--node-rank={node}", REPO / "train.py", *flags, f"--outdir={tmp_path}/nodes", "--kimg=0.048"],
            env=environment,
        )
        for node in (0, 1)
    ]
    for kimg in (0.024, 0.048):
        finish(ranks(tmp_path, 2, *flags, f"--outdir={tmp_path}/parts", f"--kimg={kimg}"))
    assert [node.wait(200) for node in nodes] == [0, 0]
    assert_same_training(only_run(tmp_path / "nodes"), only_run(tmp_path / "parts"))
    assert (tmp_path / "rank1").read_text() == ""


def test_a_run_continues_on_another_number_of_processes(pictures, tmp_path):
    finish(
        ranks(
            tmp_path,
            3,
            f"--data={pictures}",
            f"--outdir={tmp_path}",
            *TINY,
            *CONTROLLED,
            "--batch=12",
            "--pd-gain=1",
            "--kimg=0.024",
        )
    )
    run = only_run(tmp_path)
    finish(ranks(tmp_path, 2, f"--resume={run}", "--kimg=0.036", "--device=cpu"))
    succeed("train", f"--resume={run}", "--kimg=0.06", "--gpus=1")
    assert [line["Loss/G/loss"]["num"] for line in ticks(run)] == [12, 12, 12, 24]
    assert_no_tick_twice(run)
    assert sorted(path.name.split("-")[2] for path in run.glob("training-state-*")) == [
        "000000000036.process1.safetensors",
        "000000000036.safetensors",
        "000000000060.safetensors",
    ]


def test_nfs_samples_are_all_dealt_out_again():
    def controller(capacity, values=()):
        made = NegativeFeedback(1, capacity, [])
        for buffer in made.children():
            ReplayBuffer.append(buffer, torch.tensor(values), torch.empty(len(values), 0))
        return made

    states, held = [controller(4, [start, start + 1, start + 2, start + 3]).state_dict() for start in (0, 4, 8)], []
    for rank in range(4):
        taker = controller(3)
        taker.load_shares(states, rank, 4)
        held += taker.fakes.samples[: taker.fakes.filled].tolist()
    assert sorted(held) == list(range(12))


def test_a_dead_rank_ends_the_others_with_a_message(pictures, tmp_path):
    first, second = ranks(tmp_path, 2, f"--data={pictures}", f"--outdir={tmp_path}", *TINY, "--tick=0.016")
    first.wait_for("tick 1 ")
    second.process.kill()
    assert first.status() == 1
    assert first.output.splitlines()[-1].startswith("Error: The job stopped because another of its processes died")


@pytest.mark.parametrize("victim", ["parent", "child"])
def test_gpus_passes_a_stop_on_and_names_a_dead_child(pictures, tmp_path, victim):
    line = "train", f"--data={pictures}", f"--outdir={tmp_path}", *TINY, "--gpus=2", "--tick=0.016"
    job = Job(tmp_path / "output", *line).wait_for("tick 1 ")
    if victim == "parent":
        os.kill(job.process.pid, signal.SIGUSR1)
        assert job.status() == 128 + signal.SIGUSR1, job.output
        assert state.saved_images(only_run(tmp_path))[0] >= 24
    else:
        psutil.Process(job.process.pid).children()[-1].kill()
        assert job.status() == 1
        assert job.output.splitlines()[-1] == "Error: The job stopped because process 1 was killed by SIGKILL."
    assert "Traceback" not in job.output
