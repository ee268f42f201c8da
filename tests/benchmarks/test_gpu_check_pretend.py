"""The GPU check, and the peers' GPU paths, on the pretend GPU."""

import subprocess
import sys

import pretend_gpu
import pytest
from golden import REPO
from rented_machine import RentedMachine

from benchmarks.check import packages
from stylegan2ada_bmc.ops.build import find_nvcc

needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="no nvcc")


def pretending(*arguments, **variables):
    environment = pretend_gpu.environment() | variables
    result = subprocess.run([sys.executable, *arguments], cwd=REPO, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_check_runs_uninstalled_and_without_the_packages_that_it_does_not_use(tmp_path):
    """One step of each kind. docs/gpu-check.md says how to rehearse them all."""
    machine = RentedMachine(tmp_path, lacking=packages.UNUSED)
    machine.add_pretend_sanitizer()
    result = machine.check("--small", "--minutes=60", "--steps=train-cifar,tests,precision,sanitizer,speed-kernels")
    assert result.stdout.startswith(f"Missing packages which no step uses: {', '.join(packages.UNUSED)}.\n"), (
        result.stderr
    )
    assert "5 of 5 steps passed." in result.stdout, result.stdout + result.stderr
    assert result.returncode == 0
    assert "cuda:0, native ops" in machine.output()


@needs_nvcc
def test_a_peer_with_its_plugins_gets_its_ratios(checkout, tmp_path):
    name, path = checkout
    machine = RentedMachine(tmp_path, lacking=[])
    machine.add_pretend_plugins()
    result = machine.check("--small", "--minutes=60", "--steps=speed-paper256", f"--peer={path}")
    assert "3 of 3 steps passed." in result.stdout, result.stdout + result.stderr
    assert f"speed against {name}" in machine.output()


def test_every_missing_package_is_named_before_anything_runs(tmp_path):
    result = RentedMachine(tmp_path, lacking=["psutil", "torch", "tqdm"]).check(pretending=False)
    assert result.stdout.startswith("Missing packages without which nothing runs: psutil, torch, tqdm.\n")
    assert result.stderr == "Error: Nothing was checked. First: pip install psutil torch tqdm\n"


def test_a_peer_has_its_own_second_derivatives(checkout):
    pretending(REPO / "tests/in_checkout/peer_derivatives.py", checkout[1])


@needs_nvcc
@pytest.mark.parametrize("benchmark_name", ["kernels", "iterations"])
def test_there_is_no_ratio_against_a_peer_whose_plugins_do_not_build(checkout, tmp_path, benchmark_name):
    name, path = checkout
    compiler = tmp_path / "c++"  # it builds our kernels, and fails at once on theirs
    compiler.write_text(
        '#!/bin/sh\ncase "$*" in *_plugin*) echo "a.cpp:1: error: no room"; exit 1;; esac\nexec c++ "$@"\n'
    )
    compiler.chmod(0o755)
    output = pretending(
        "-m", "benchmarks", benchmark_name, "--small", f"--peer={path}", CXX=str(compiler), MAX_JOBS="1"
    )
    assert f"{name} did not finish: FellBack: its " in output
    assert "a.cpp:1: error: no room" in output
    assert "x (" not in output
    assert "speed against" not in output
