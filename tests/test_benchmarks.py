"""That the benchmarks measure what they say. No test here depends on how fast anything is."""

import time
from functools import partial

import pytest
import torch

from benchmarks import check, iterations, ours
from benchmarks.race import Track, ratio
from stylegan2ada_bmc.training.plan import make_plan

TRACK = Track(torch.device("cpu"), 1)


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
    assert ours.flop_per_image(make_plan(flags)) == pytest.approx(by_hand, rel=0.03)


def test_iterations_beside_a_checkout(checkout):
    name, path = checkout
    work = iterations.Work({"cfg": "auto", "cmax": 8, "batch": 4}, 16, laps=2, per_lap=2)
    lines = iterations.compare(work, [path], TRACK).splitlines()
    assert lines[-1].startswith("Matrix rate")
    assert any(line.startswith(name) for line in lines)
    assert "x (" in next(line for line in lines if line.startswith("ours"))


@pytest.mark.parametrize(
    ("code", "seconds", "verdict"),
    [
        ("print(1)", 60, "passed"),
        ("raise SystemExit(1)", 60, "FAILED"),
        ("print('Dmain runs without a CUDA graph: why.')", 60, "FAILED"),
        ("import time; time.sleep(600)", 0.5, "ran out of time"),
        ("print(1)", -1, "no time left"),
    ],
)
def test_a_step_of_the_gpu_check_passes_only_if_nothing_stepped_aside(code, seconds, verdict):
    assert check.perform(check.Step("", ["-c", code]), time.monotonic() + seconds).verdict == verdict
