"""The package as a user gets it: built into a wheel, and run away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile

import pytest
from golden import REPO

from stylegan2ada_bmc.storage.files import CACHE_VARIABLE


def test_the_demo_runs_from_a_wheel_on_freshly_built_kernels(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(REPO, source, ignore=shutil.ignore_patterns(".*", "training-runs", "build", "*.egg-info", "out"))
    subprocess.run([sys.executable, "-m", "build", "-wnx", "-o", tmp_path, source], check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    names = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {name for name in names if not name.endswith(".dist-info")} == {"stylegan2ada_bmc"}
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel]
    subprocess.run(pip, check=True, capture_output=True)

    def run(*line):
        environment = os.environ | {"PYTHONPATH": str(site), CACHE_VARIABLE: str(tmp_path / "cache")}
        return subprocess.run(line, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True).stdout

    assert str(site) in run(sys.executable, "-c", "import stylegan2ada_bmc; print(stylegan2ada_bmc.__file__)")
    assert "generate" in run(sys.executable, "-m", "stylegan2ada_bmc", "--help")
    output = run(site / "bin/stylegan2ada-bmc", "train", "--cfg=demo", "--kimg=0.05", "--ops=native", "--device=cpu")
    assert "cpu, native ops" in output
    assert len(list(tmp_path.glob("training-runs/00000-smileys-demo-*/network-snapshot-*"))) == 2


def metadata(name, version, requires=(), extras=()):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {extra}" for extra in extras]
    return "\n".join(lines + [f"Requires-Dist: {requirement}" for requirement in requires]) + "\n"


def write_wheel(folder, name, version, *relations):
    """One with nothing in it but what pip resolves by."""
    stem = f"{name.replace('-', '_')}-{version}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata(name, version, *relations))
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="the cuda extra is empty")
@pytest.mark.parametrize(("torch", "cuda"), [("2.11.0+cu126", "12.6.3"), ("2.11.0", "13.0.2")])
def test_pip_keeps_the_torch_that_is_there(tmp_path, torch, cuda):
    """The real pip, on this project's requirements and wheels that depend on each other as the published ones do."""
    write_wheel(tmp_path, "nvidia-cuda-nvcc", "13.0.88")
    write_wheel(tmp_path, "cuda-toolkit", "12.6.3", [], ["cudart", "nvcc", "cccl"])
    for release in ("13.0.2", "13.0.3", "13.5.1"):
        parts = ["cudart", "nvcc", "cccl", "nvvm", "crt"]
        write_wheel(tmp_path, "cuda-toolkit", release, ["nvidia-cuda-nvcc; extra == 'nvcc'"], parts)
    write_wheel(tmp_path, "torch", "2.14.1", ["cuda-toolkit[cudart]==13.0.3"])
    present = write_wheel(tmp_path, "torch", torch, [f"cuda-toolkit[cudart]=={cuda}"])
    project = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
    on_torch = [line for line in project["dependencies"] if line.startswith("torch>")]
    ours = write_wheel(tmp_path, "ours", "1", on_torch + project["optional-dependencies"]["cuda"])
    venv.create(tmp_path / "venv")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv", "install", "-q", "--no-index", "-f", tmp_path]
    environment = {"PIP_CONFIG_FILE": os.devnull, "PATH": os.environ["PATH"]}
    subprocess.run([*pip, present], env=environment, check=True)
    report = json.loads(subprocess.check_output([*pip, "--dry-run", "--report=-", ours], env=environment))
    added = {item["metadata"]["name"] for item in report["install"]}
    assert added == ({"ours"} if cuda.startswith("12") else {"ours", "nvidia-cuda-nvcc"})


def test_make_holds_pip_to_the_torch_that_is_there(tmp_path):
    """Or pip would take the newest torchvision, if there is none yet, and the torch that it demands."""
    shutil.copy(REPO / "Makefile", tmp_path)
    (tmp_path / "pyproject.toml").touch()
    pip = tmp_path / ".venv/bin/pip"
    pip.parent.mkdir(parents=True)
    listing = "printf '%s\\n' numpy==2.0 torch==2.11.0+cu126 torch_fidelity==0.4.0"
    pip.write_text(f'#!/bin/sh\nif [ "$1" = list ]; then {listing}; else echo "$@" > asked; fi\n')
    pip.chmod(0o755)
    for target in ("install", ".venv/dev-installed"):
        subprocess.run(["make", target], cwd=tmp_path, check=True, capture_output=True)
        assert [word for word in (tmp_path / "asked").read_text().split() if "==" in word] == ["torch==2.11.0+cu126"]


@pytest.mark.parametrize("name", ["train.py", "generate.py", "stylegan2ada_bmc/__main__.py"])
def test_on_windows_one_sentence_points_to_wsl(name):
    module = name.removesuffix(".py").replace("/", ".")
    code = f"import runpy, sys; sys.platform = 'win32'; runpy.run_module({module!r}, run_name='__main__')"
    result = subprocess.run([sys.executable, "-c", code], cwd=REPO, capture_output=True, text=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "WSL" in line
