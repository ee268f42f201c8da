"""That the benchmarks measure what they say. No test here depends on how fast anything is."""

import os
import re
import subprocess
import sys
from functools import partial

import pytest
import torch
from click.testing import CliRunner
from golden import REPO

from benchmarks import inference, iterations, ours, overheads, profile
from benchmarks.__main__ import main
from benchmarks.race import Track, _Lane, ratio
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.ops.build import find_nvcc
from stylegan2ada_bmc.run.origin import plan_run

TRACK = Track(torch.device("cpu"), 1)
USERS_ENVIRONMENT = dict(os.environ)  # before the tests get a cache of their own


def signing(name, path, laps, clock):
    for _ in range(laps):
        clock.start()
        with path.open("a") as file:
            file.write(name)
        clock.stop()
    raise ValueError("out of breath\nand more")


def test_contenders_alternate_and_one_that_fails_is_named(tmp_path):
    path = tmp_path / "order"
    results = TRACK.race({name: partial(signing, name, path, laps) for name, laps in (("a", 9), ("b", 3))}, 4)
    assert path.read_text() == "ab" + "ba" + "ab" + "a"
    assert {name: len(laps) for name, laps in results.laps.items()} == {"a": 4}
    assert results.notes() == ["b did not finish: ValueError: out of breath"]


def test_a_ratio_is_of_the_totals_with_the_laps_quartiles():
    assert ratio([1, 2, 3, 4, 50], [1, 1, 1, 1, 10]) == "4.29x (2.00-4.00)"
    assert ratio([1, 2, 3, 4, 50], [1, 1, 1, 1, 10], typical=True) == "3.00x (2.00-4.00)"


def test_the_operations_counted_for_cifar(tmp_path):
    """Counting the wide 3x3 layers alone, each forward pass or gradient as one pass."""
    flags = iterations.WORKS["cifar"].flags_in(str(tmp_path), TRACK.device)
    pixels_of_3x3_layers = {
        "G": 16 + (16 + 64 + 256) + (64 + 256 + 1024),
        "D": (1024 + 256 + 64) + (256 + 64 + 16) + 16,
    }
    passes = {"G": 3 + 1, "D": 2 + 2 * 3 + 6 / 16}
    by_hand = sum(2 * 9 * 512**2 * pixels_of_3x3_layers[net] * passes[net] for net in "GD")
    assert ours.flop_per_image(plan_run(Settings(**flags))) == pytest.approx(by_hand, rel=0.03)


def test_timing_the_start_tries_no_download(pictures, tmp_path, capfd):
    overheads.seconds_to_first_step([f"--data={pictures}", f"--outdir={tmp_path}", "--cmax=8", "--workers=0"])
    assert "download" not in capfd.readouterr().err.lower()
    assert "Metrics:       none" in next(tmp_path.glob("0*/log.txt")).read_text()


def test_our_contender_ends_by_itself_although_it_has_loader_workers(tmp_path):
    flags = iterations.WORKS["cifar"].made_small().flags_in(str(tmp_path), TRACK.device) | {"workers": 1}
    lane = _Lane(partial(ours.train, flags, 0, 1), TRACK.device, 1, None)
    lane.get_ready()
    lane.dismiss()
    lane.process.join(120)
    status = lane.process.exitcode
    lane.close()
    assert status == 0


def test_the_profile_counts_a_lazy_penalty_at_its_share(monkeypatch):
    monkeypatch.setattr(profile, "_ROWS", None)  # or which rows are shown would depend on the times
    output = profile.describe(iterations.WORKS["cifar"].made_small(), Track(TRACK.device, torch.get_num_threads()))
    calls = {name: float(count) for name, count in re.findall(r"^(\S+) +([\d.]+) +[\d.]+ +[\d.]+%", output, re.M)}
    assert calls["Optimizer.step#Adam.step"] == round(2 + 1 / 16, 1)


def test_inference_beside_a_checkout(checkout):
    name, path = checkout
    work = iterations.Work({"cfg": "auto", "cmax": 8, "batch": 4}, 16, laps=2, per_lap=2)
    lines = inference.compare(work, [path], TRACK, samples=16).splitlines()
    assert sum(line.startswith("ours") and "x (" in line for line in lines) == 2
    assert sum(line.startswith(name) and "did not finish" not in line for line in lines) == 2


def test_iterations_beside_a_checkout(checkout):
    name, path = checkout
    work = iterations.Work({"cfg": "auto", "cmax": 8, "batch": 4}, 16, laps=2, per_lap=2)
    lines = iterations.compare(work, [path], TRACK).splitlines()
    assert lines[-1].startswith("Matrix rate")
    assert any(line.startswith(name) for line in lines)
    assert f"speed against {name}" in lines[1]
    assert "x (" in next(line for line in lines if line.startswith("ours"))


@pytest.mark.parametrize(
    ("peers", "words"),
    [
        ([REPO], "is not one of NVIDIA's checkouts: it has no training/training_loop.py"),
        (["fork", "fork"], "at most one checkout of each tool"),
    ],
)
def test_a_peer_must_be_a_checkout(tmp_path, peers, words):
    for name in ("training/training_loop.py", "torch_utils/custom_ops.py"):
        (tmp_path / "fork" / name).parent.mkdir(parents=True)
        (tmp_path / "fork" / name).touch()
    result = CliRunner().invoke(main, ["kernels", *(f"--peer={tmp_path / path}" for path in peers)])
    assert result.exit_code == 2
    assert words in result.output


def test_a_checkouts_plugins_are_built_and_loaded(checkout):
    """With the real compilers, which takes minutes the first time. So the user's own cache keeps the result."""
    if not (find_nvcc() and torch.version.cuda):
        pytest.skip("no nvcc, or a torch without its CUDA libraries")
    line = [sys.executable, REPO / "tests/in_checkout/load_plugins.py", checkout[1]]
    result = subprocess.run(line, env=USERS_ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("x must reside on CUDA device") == 2
