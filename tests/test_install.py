"""The package as a user gets it: built into a wheel, and run away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

from golden import REPO

from stylegan2ada_bmc.files import CACHE_VARIABLE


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
