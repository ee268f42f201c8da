"""train.py from the outside."""

import json
import os
import pty
import re
import subprocess
import sys
import termios

import numpy as np
import pytest
from golden import REPO
from helpers import TINY, last_snapshot, refusal, script, succeed, ticks, train, write_pictures
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stylegan2ada_bmc.runtime.console import format_duration
from stylegan2ada_bmc.snapshots import load_snapshot
from stylegan2ada_bmc.snapshots.privacy import shareable

OUR_STATISTICS = {
    "Resources/peak_gpu_mem_reserved_gb",
    "Progress/diversity",
    "Gradients/G/not_finite",
    "Gradients/D/not_finite",
    "Loss/G/bmc",
    "Loss/D/bmc",
    "BMC/beyond_limit",
    "Loss/D/nf",
    "Progress/shifting_difference",
}
UPSTREAM_STATISTICS = {
    *(f"Loss/{kind}/{side}" for kind in ("scores", "signs") for side in ("fake", "real")),
    *(f"Loss/{network}/{kind}" for network in "GD" for kind in ("loss", "reg")),
    *("Loss/pl_penalty", "Loss/r1_penalty", "Progress/tick", "Progress/kimg", "Progress/augment"),
    *("Resources/cpu_mem_gb", "Resources/peak_gpu_mem_gb", "timestamp"),
    *(f"Timing/{name}" for name in ("total_sec", "sec_per_tick", "sec_per_kimg", "maintenance_sec", "total_hours")),
    *(f"Timing/{name}" for name in ("total_days", "Gmain", "Greg", "Dmain", "Dreg")),
}


def test_the_run_directory(finished_run):
    assert finished_run.name == "00000-pictures-cond-auto1-kimg0.04-batch8-bmc0.1-0.01-nf0.2"
    tags = ["000000", "000000x024", "000000x040"]
    snapshots = sorted(finished_run.glob("network-snapshot-*"))
    assert [path.name for path in snapshots] == [f"network-snapshot-{tag}.safetensors" for tag in tags]
    assert [load_snapshot(path).images_seen for path in snapshots] == [8, 24, 40]
    others = {
        path.name
        for path in finished_run.iterdir()
        if not path.name.startswith(("network-", "events.", "training-state-", ".lock"))
    }
    pngs = {"reals.png", "fakes_init.png", "progress.png", *(f"fakes{tag}.png" for tag in tags)}
    assert others == {"log.txt", "stats.jsonl", "training_options.json", *pngs}
    assert all(np.asarray(Image.open(finished_run / name)).std() > 0 for name in pngs)


def test_the_logs(finished_run):
    lines = ticks(finished_run)
    assert [line["Progress/kimg"]["mean"] for line in lines] == [0.008, 0.024, 0.04]
    assert all(line.keys() == OUR_STATISTICS | UPSTREAM_STATISTICS for line in lines)
    assert [lines[0][f"Loss/scores/{side}"]["num"] for side in ("fake", "real")] == [16, 16]
    log = (finished_run / "log.txt").read_text()
    assert "BMC in the gradual form with a limit of 2, rho1 0.1, rho2 0.01; NF, lambda 0.2" in log
    assert "NF keeps 100 batches in 2 MiB" in log
    layout = r"tick 2     kimg 0\.0      time \d.{11} sec/tick .{7} sec/kimg .{7} maintenance .{6} cpumem .{6} "
    assert re.search(layout + r"gpumem 0\.00   reserved 0\.00   augment 0\.\d{3}\n", log)
    events = EventAccumulator(str(finished_run)).Reload().Scalars("Loss/D/nf")
    assert [event.value for event in events] == pytest.approx([line["Loss/D/nf"]["mean"] for line in lines])


def test_the_options_are_in_the_run_and_in_its_snapshots(finished_run, pictures):
    options = json.loads((finished_run / "training_options.json").read_text())
    assert options.pop("run_dir") == str(finished_run)
    assert shareable(options) | {"class_counts": [8, 8, 8]} == load_snapshot(last_snapshot(finished_run)).options
    assert options["bmc_kwargs"] == {"rho1": 0.1, "rho2": 0.01, "form": "gradual", "limit": 2}
    assert options["nf_kwargs"] == {"lambda": 0.2, "buffer": 100}
    data = {"path": str(pictures), "use_labels": True, "max_size": 24, "xflip": False, "resolution": 16}
    assert options["training_set_kwargs"] == data


def test_the_grid_of_reals_has_a_class_per_row(finished_run, pictures):
    classes = {np.asarray(Image.open(path)).tobytes(): int(path.stem) % 3 for path in pictures.glob("*.png")}
    cells = np.asarray(Image.open(finished_run / "reals.png")).reshape(4, 16, 4, 16, 3).swapaxes(1, 2)
    assert [{classes[cell.tobytes()] for cell in row} for row in cells] == [{0}, {1}, {2}, {0}]


def weights_of(run):
    return [
        tensor.tolist()
        for net in load_snapshot(last_snapshot(run)).networks.values()
        for tensor in net.tensors.values()
    ]


def test_zero_gains_change_no_bit(pictures, tmp_path):
    plain = train(pictures, tmp_path)
    zero = train(pictures, tmp_path, "--bmc-rho1=0", "--bmc-rho2=0", "--bmc-form=state", "--nf-lambda=0")
    assert last_snapshot(plain).read_bytes() == last_snapshot(zero).read_bytes()


def test_only_the_seed_decides_the_weights(pictures, tmp_path):
    flags = ["--bmc-rho1=0.1", "--bmc-rho2=0.01", "--nf-lambda=1", "--aug=fixed", "--p=0.6", "--augpipe=bgcfnc"]
    first = weights_of(train(pictures, tmp_path, *flags))
    assert first != weights_of(train(pictures, tmp_path, *flags, "--seed=1"))
    elsewhere = ["--workers=2", "--tick=0.008", "--snap=2"]
    result = script("train.py", f"--data={pictures}", "--kimg=0.04", *TINY, *flags, *elsewhere, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (run,) = (tmp_path / "training-runs").iterdir()
    assert first == weights_of(run)
    assert result.stderr == ""
    assert result.stdout == (run / "log.txt").read_text()


def test_upstreams_flags_on_two_processes(tmp_path):
    data = write_pictures(tmp_path / "grey", mode="L")
    flags = "--gpus=2 --snap 10 --metrics none --seed=3 --cond=true --subset=20 --mirror=1 --cfg=paper256"
    flags += " --gamma=5 --aug=ada --target=0.7 --augpipe=bgcf --resume=noresume --freezed=1 --fp32=1 --nhwc=0"
    flags += " --nobench=1 --allow-tf32=1 --bmc-rho2=0.01 --bmc-form=state --nf-lambda=1"
    result = script("train.py", "--outdir", tmp_path / "runs", "--data", data, "--kimg=0.04", *TINY, *flags.split())
    assert result.returncode == 0, result.stderr
    (run,) = (tmp_path / "runs").iterdir()
    assert [line["Loss/G/loss"]["num"] for line in ticks(run)] == [8, 32]
    assert (run / "log.txt").read_text().count("\ntick ") == 2
    assert Image.open(run / "reals.png").mode == "L"


def test_a_terminal_gets_a_progress_bar_and_the_log_does_not(pictures, tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    line = [sys.executable, REPO / "train.py", f"--data={pictures}", f"--outdir={tmp_path}", "--kimg=0.08", *TINY]
    with subprocess.Popen(line, stdout=theirs, stderr=theirs) as process:
        screen = b""
        while b"Finished" not in screen and b"rror" not in screen:
            screen += os.read(ours, 4096)
    assert process.returncode == 0
    assert re.search(r"100%\|.*\| 0\.1/0\.1 kimg, \d\d:\d\d left", screen.decode())
    assert "%|" not in next(tmp_path.glob("*/log.txt")).read_text()


def test_resuming_starts_from_the_snapshots_weights(finished_run, pictures, tmp_path):
    source = last_snapshot(finished_run)
    run = train(pictures, tmp_path, "--cond=1", f"--resume={source}", "--glr=1e-9", "--dlr=1e-9", "--seed=5")
    before, after = (load_snapshot(path).networks for path in (source, last_snapshot(run)))
    for role, name in (("G", "synthesis.b8.conv0.weight"), ("G_ema", "synthesis.b4.const"), ("D", "b4.fc.weight")):
        np.testing.assert_allclose(
            after[role].tensors[name], before[role].tensors[name], atol=0.01 if role == "G_ema" else 1e-6
        )
    message = refusal("train", f"--data={pictures}", *TINY, "--cond=1", f"--resume={source}", "--cmax=4", "-n")
    assert "synthesis.b4.const is [8, 4, 4] where [4, 4, 4] is needed" in message


def test_a_dry_run_prints_the_settings_and_writes_nothing(pictures, tmp_path):
    output = succeed("train", f"--data={pictures}", f"--outdir={tmp_path}/runs", "--cfg=cifar", "--bmc-rho1=0.5", "-n")
    options, _ = json.JSONDecoder().raw_decode(output)
    assert (options["batch_size"], options["bmc_kwargs"]["rho1"]) == (64, 0.5)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--bmc-rho1=-0.1", "--bmc-rho1"),
        ("--bmc-rho2=nan", "should be a finite number"),
        ("--nf-lambda=inf", "--nf-lambda"),
        ("--gamma=0,5", "--gamma"),
        ("--bmc-form=state --bmc-limit=3", "--bmc-limit"),
        ("--resolution=100", "The nearest shapes that work are 104x104"),
        ("--resolution=48x", "neither a number nor WIDTHxHEIGHT"),
        ("--bmc-rho1=1 --bmc-form=paper --bmc-limit=3", "--bmc-form=gradual or tethered or limited"),
        ("--bmc-rho1=1 --bmc-limit=none", "--bmc-form=paper"),
        ("--bmc-form=other", "--bmc-form"),
        ("--nf-lambda=1 --nf-buffer=1000000 --batch=4096", "--nf-buffer"),
        ("--bmc-roh1=1", "--bmc-roh1"),
        ("--kimg=0", "--kimg"),
        ("--metrics=fid", "--metrics"),
        ("--cond=maybe", "--cond"),
        ("--p=0.5", "--aug=fixed"),
        ("--aug=fixed", "needs --p"),
        ("--aug=noaug --augpipe=bg", "--augpipe"),
        ("--aug=fixed --p=1 --target=0.5", "--target"),
        ("--gpus=3", "--gpus=3"),
        ("--batch-gpu=3", "--batch-gpu=3"),
        ("--cbase=8", "--cbase=8"),
        ("--cbase=16000000 --cmax=1000000", "GiB"),
        ("--subset=25", "--subset=25"),
        ("--device=tpu", "--device"),
        ("--device=cuda:99", "cuda:99"),
        ("--data=nowhere", "nowhere does not exist"),
        ("--data=", "needs --data"),
        ("--resume=nothing.safetensors", "nothing.safetensors"),
        (f"--outdir={os.devnull}/runs", "not a folder"),
    ],
)
def test_bad_input_gets_one_sentence_and_no_run_directory(pictures, tmp_path, flags, cause, dry_run):
    line = "train", f"--data={pictures}", f"--outdir={tmp_path}/runs", *TINY, "--kimg=0.008"
    assert cause in refusal(*line, *flags.split(), *dry_run)
    assert list(tmp_path.iterdir()) == []


def test_help_does_not_import_torch():
    result = script("train.py", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "--bmc-rho1" in result.stdout
    assert not re.search(r"\| +torch$", result.stderr, re.MULTILINE)
    assert re.search(r"\| +click$", result.stderr, re.MULTILINE)


def test_a_run_estimates_its_memory_and_its_time(pictures, tmp_path):
    def gibibytes(*flags):
        output = succeed("train", f"--data={pictures}", "--resolution=256", "--metrics=none", "-n", *flags)
        return float(re.search(r"Memory: +about ([\d.]+) GiB", output)[1])

    few, more, most = (gibibytes(f"--batch-gpu={size}") for size in (4, 8, 16))
    assert most - more == pytest.approx(2 * (more - few), abs=0.03)
    assert 0 < 2 * few - more < 1.5  # what is left for the weights, of which there are 47 million
    run = train(pictures, tmp_path, "--tick=0.008")
    pace = ticks(run)[2]["Timing/sec_per_kimg"]["mean"]
    assert f"the other 0.016 kimg take {format_duration(0.016 * pace)}," in (run / "log.txt").read_text()
