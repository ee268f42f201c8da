"""Building the kernels, and what happens when that fails or they are wrong."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.files import CACHE_VARIABLE
from stylegan2ada_bmc.ops import backend, build
from stylegan2ada_bmc.ops.library import Library
from stylegan2ada_bmc.ops.selfcheck import check_kernels

CPU = torch.device("cpu")


@pytest.fixture
def fresh(monkeypatch):
    monkeypatch.setattr(backend, "_libraries", {})


@pytest.fixture
def edit_source(fresh, monkeypatch, tmp_path):
    def edit(name, old, new):
        sources = shutil.copytree(build.SOURCE_DIR, tmp_path / "csrc")
        text = (sources / name).read_text()
        assert old in text
        (sources / name).write_text(text.replace(old, new))
        monkeypatch.setattr(build, "SOURCE_DIR", sources)

    return edit


@pytest.mark.skipif(build.find_nvcc() is None, reason="nvcc is not installed")
def test_cuda_sources_compile_for_sm_80_and_sm_90():
    path = build.build(build.cuda_toolchain(80, 90))
    Library(path)
    assert "sm_80" in (path.parent / "build.ninja").read_text()
    assert b"sm_90" in path.read_bytes()


def test_the_cuda_sources_pass_the_start_up_check_on_the_host(cuda_on_host):
    before = torch.get_rng_state()
    with torch.inference_mode():
        check_kernels(cuda_on_host, CPU)
    assert torch.equal(torch.get_rng_state(), before)


def test_builds_side_by_side_share_one_cached_library(monkeypatch, tmp_path):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "a $folder: with 'signs'"))
    with ThreadPoolExecutor(3) as pool:
        (path,) = set(pool.map(build.build, [build.cpu_toolchain()] * 3))
    monkeypatch.setattr(subprocess, "call", lambda *_, **__: pytest.fail("built twice"))
    assert build.build(build.cpu_toolchain()) == path


def test_without_a_compiler_one_line_says_so_and_the_reference_runs(fresh, monkeypatch, caplog):
    monkeypatch.setenv("CXX", "no-such-compiler")
    for _ in range(2):
        assert ops.bias_act(torch.ones(1, 1), torch.ones(1)).item() == 2
    (message,) = caplog.messages
    assert "no-such-compiler" in message
    ops.set_backend("native")
    with pytest.raises(InputError, match="no-such-compiler"):
        ops.bias_act(torch.ones(1, 1))


def test_the_reference_backend_builds_nothing(fresh, monkeypatch, caplog):
    monkeypatch.setenv("CXX", "no-such-compiler")
    ops.set_backend("reference")
    assert ops.describe_backend(CPU) == "reference"
    assert not caplog.messages


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("bias_act.h", "gain : gain * slope", "gain : gain", "bias_act differs"),
        ("upfirdn2d.h", "correlate ? index", "true ? index", "upfirdn2d differs"),
        ("common.h", "#pragma once", "#error", "compilation failed"),
    ],
)
def test_a_faulty_kernel_steps_aside(edit_source, caplog, name, old, new, complaint):
    edit_source(name, old, new)
    assert ops.describe_backend(CPU) == "reference"
    assert complaint in caplog.text
