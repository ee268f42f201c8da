"""A machine as it is rented for the GPU check: a copy of the checkout, and a Python in which that is not installed."""

import shutil
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

import ninja
import pretend_gpu

from benchmarks.check import packages
from stylegan2ada_bmc.storage.files import CACHE_VARIABLE

# It runs the program as the real one does, and has no opinion of it.
_SANITIZER = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do shift; done
"$@" && echo "========= ERROR SUMMARY: 0 errors"
"""


class RentedMachine:
    def __init__(self, folder, lacking):
        self.checkout = folder / "checkout"
        self.python = folder / "python" / "bin" / "python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "python"}))
        left_behind = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "gpu-check", "training-runs")
        self.checkout.mkdir(parents=True)
        shutil.copy(packages.ROOT / "pyproject.toml", self.checkout)
        for name in ("stylegan2ada_bmc", "benchmarks", "patches", "tests", "experiments", "examples"):
            shutil.copytree(packages.ROOT / name, self.checkout / name, ignore=left_behind)
        for name in ("dnnlib", "torch_utils", "metrics"):  # the names that a peer must not get from us
            shutil.copytree(packages.ROOT / name, self.checkout / name, ignore=left_behind)
        for script in packages.ROOT.glob("*.py"):
            shutil.copy(script, self.checkout)
        venv.create(folder / "python", symlinks=True)
        hidden = ("__editable__", "stylegan2ada_bmc", *map(packages.module_of, lacking))
        for entry in (entry for place in site.getsitepackages() for entry in Path(place).glob("*")):
            if not entry.name.startswith(hidden) and not (self.site / entry.name).exists():
                (self.site / entry.name).symlink_to(entry)
        self.python.with_name("ninja").symlink_to(Path(ninja.BIN_DIR, "ninja"))

    def add_pretend_sanitizer(self):
        self.python.with_name("compute-sanitizer").write_text(_SANITIZER)
        self.python.with_name("compute-sanitizer").chmod(0o755)

    def add_pretend_plugins(self):
        (self.site / "plugins.pth").write_text(f"{self.checkout / 'tests'}\nimport pretend_plugins\n")

    def check(self, *flags, pretending=True):
        environment = pretend_gpu.environment()
        environment["PYTHONPATH"] = str(self.checkout / "tests" / "pretend_gpu" / "startup") if pretending else ""
        environment["PATH"] = f"{self.python.parent}:{environment['PATH']}"
        environment["XDG_CACHE_HOME"] = str(self.checkout.with_name("cache"))
        environment.pop(CACHE_VARIABLE, None)
        line = [self.python, "-m", "benchmarks", "check", *flags]
        return subprocess.run(line, cwd=self.checkout, env=environment, capture_output=True, text=True)

    def output(self):
        return (self.checkout / "gpu-check" / "output.txt").read_text()
