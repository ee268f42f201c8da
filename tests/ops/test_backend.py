"""Building the kernels, and what happens when that fails or they are wrong."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.ops import backend, build
from stylegan2ada_bmc.ops.library import Library
from stylegan2ada_bmc.ops.selfcheck import check_kernels
from stylegan2ada_bmc.storage.files import CACHE_VARIABLE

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
    path = build.build(build.cuda_toolchains(80, 90)[0])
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


@pytest.mark.parametrize("damage", ["cut short", "zeros inside", "no checksum"])
def test_a_damaged_library_is_rebuilt_before_it_is_loaded(damage, monkeypatch, tmp_path):
    sound = build.build(build.cpu_toolchain())
    library = shutil.copytree(sound.parent, tmp_path / "kernels" / sound.parent.name) / sound.name
    content = sound.read_bytes()
    if damage == "zeros inside":
        library.write_bytes(content[:20_000] + bytes(20_000) + content[40_000:])
    else:
        library.write_bytes(content[:20_000])
    if damage == "no checksum":  # as version 0.2.0 left its cache
        library.with_suffix(".sha256").unlink()
    for part in library.parent.glob("*.o"):
        part.write_bytes(b"")
    damaged = library.read_bytes()
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    assert build.build(build.cpu_toolchain()) == library
    assert library.read_bytes() != damaged
    check_kernels(Library(library), CPU)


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
        ("styled_act.h", " + y * probes[kStyle + b]", "", "styled_act differs"),
        ("upfirdn2d.h", "correlate ? index", "true ? index", "upfirdn2d differs"),
        ("common.h", "#pragma once", "#error", "compilation failed"),
    ],
)
def test_a_faulty_kernel_steps_aside(edit_source, caplog, name, old, new, complaint):
    edit_source(name, old, new)
    assert ops.describe_backend(CPU) == "reference"
    assert complaint in caplog.text


HOST_NVCC = f"""
for word; do case $word in -gencode*|-Xcompiler*|-O3) ;; *.cu) kept+=(-x c++ $word) ;; *) kept+=("$word") ;; esac; done
exec c++ -fPIC -I'{Path(__file__).parents[1] / "cuda_on_host"}' "${{kept[@]}}"
"""


@pytest.fixture
def install_nvcc(monkeypatch, tmp_path):
    """Hides the machine's own, and puts a script of some CUDA release into a folder's bin."""
    monkeypatch.setattr(build, "SYSTEM_TOOLKITS", tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if not Path(entry, "nvidia").is_dir()])
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "environment"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("c++", "as", "ld"):
        (tools / name).write_text(f'#!/bin/sh\nexec {shutil.which(name)} "$@"\n')
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tools), str(tmp_path / "module/bin")]))
    sys.path.append(str(tmp_path / "site"))

    def install(folder, release, body="exit 1"):
        path = tmp_path / folder / "bin/nvcc"
        path.parent.mkdir(parents=True)
        path.write_text(f'#!/bin/bash\n[ "$1" = --version ] && echo "tools, release {release}, V" && exit\n{body}\n')
        path.chmod(0o755)
        return path

    return install


def test_every_nvcc_is_found_and_those_of_torchs_release_come_first(install_nvcc, monkeypatch, tmp_path):
    thirteen = [install_nvcc(folder, "13.0") for folder in ("site/nvidia/cu13", "home", "cuda")]
    twelve = [install_nvcc(folder, "12.6") for folder in ("environment", "conda", "module", "cuda-12.6")]
    (tmp_path / "cuda-13").symlink_to("cuda")
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    assert build.find_nvccs() == twelve + thirteen
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert build.find_nvccs() == thirteen + twelve


@pytest.mark.parametrize(("release", "advice"), [("12.6", "conda-forge cuda-nvcc=12.6"), ("13.0", "`cuda` extra")])
def test_with_no_nvcc_the_advice_suits_torchs_release(install_nvcc, monkeypatch, release, advice):
    monkeypatch.setattr(torch.version, "cuda", release)
    with pytest.raises(build.KernelError, match=f"nvcc was not found.*{advice}"):
        build.cuda_toolchains(70)


def test_when_an_nvcc_fails_the_next_is_tried(install_nvcc):
    broken = [install_nvcc(folder, "13.0") for folder in ("site/nvidia/cu13", "home")]
    with pytest.raises(build.KernelError, match=rf"with {broken[0]}, .*build\.log.*with {broken[1]}, .*build\.log"):
        backend._first_that_works(build.cuda_toolchains(80), CPU)
    install_nvcc("conda", "13.0", HOST_NVCC)
    assert isinstance(backend._first_that_works(build.cuda_toolchains(80), CPU), Library)
