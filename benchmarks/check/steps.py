"""The check's steps, the most telling first."""

import functools
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from stylegan2ada_bmc.ops.build import find_nvccs

from ..checkouts import name_of
from .running import Step

SANITIZER = "sanitizer"
_BMC = "--bmc-rho1=0.1 --bmc-rho2=0.01"
# Each runs its rarest phase six times or more, since a graph is first replayed at the fifth.
RUNS = {
    "train-cifar": f"--cfg=cifar --cond=1 {_BMC} --kimg=12",
    "train-paper256": "--cfg=paper256 --resolution=256 --aug=fixed --p=0.5 --batch=16 --batch-gpu=8 --kimg=1.8",
    "train-nf": "--cfg=sngan --nf-lambda=0.2 --kimg=8",
    "train-projected": f"--cfg=projected-fastgan --resolution=256 {_BMC} --batch=8 --kimg=0.4 --tick=0.2",
}
# The last of two flags counts.
_SMALL_RUN = "--cmax=8 --batch=2 --batch-gpu=2 --kimg=0.012 --workers=0"


def _python(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", module, *arguments]


def _training(name: str, scratch: Path, small: bool) -> Step:
    flags = [*RUNS[name].split(), "--data=smileys", "--device=cuda", "--ops=native", "--metrics=none"]
    flags.append(f"--outdir={scratch / name}")
    if small:
        flags += _SMALL_RUN.split()
    if name == "train-projected":
        if small:
            flags += ["--resolution=32", "--backbone-size=128"]
        return Step(name, _python("benchmarks.check.projected", *flags), ("timm",), "Finished.")
    if small:
        flags.append("--resolution=32" if name == "train-nf" else "--resolution=8")
    return Step(name, _python("stylegan2ada_bmc", "train", *flags), proof="Finished.")


def _precision(name: str, checkouts: Sequence[Path], small: bool) -> Step:
    flags = ["--device=cuda", "--cfg=cifar", "--cfg=paper256", *(f"--peer={path}" for path in checkouts)]
    if small:
        flags += ["--resolution=8", "--cmax=32", "--images=16"]
    return Step(name, _python("benchmarks", "precision", *flags))


@functools.cache
def find_sanitizer() -> str | None:
    folders = [*os.get_exec_path(), *(str(nvcc.parent) for nvcc in find_nvccs())]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


def _sanitizing() -> Step:
    # torch's allocator would hide an overrun inside its own blocks, and its probes of the driver count as API errors.
    tool = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", find_sanitizer() or "compute-sanitizer"]
    # It would give up on a program that takes long to reach the GPU, as this one does if it builds the kernels.
    options = ["--tool=memcheck", "--error-exitcode=1", "--report-api-errors=no", "--launch-timeout=0"]
    return Step(SANITIZER, [*tool, *options, *_python("benchmarks.check.kernel_sweep")], proof="SUMMARY: 0 errors")


def correctness(scratch: Path, small: bool) -> list[Step]:
    """These share the GPU."""
    tests = ["tests/ops/test_kernels.py", "-k", "empty_batches or nan_is_not"] if small else ["tests"]
    return [
        _training("train-cifar", scratch, small),
        Step("tests", _python("benchmarks.check.cuda_tests", *tests), ("pytest", "hypothesis")),
        _precision("precision", [], small),
        _training("train-paper256", scratch, small),
        Step("continuation", _python("benchmarks.check.continuation", str(scratch / "continuation"), *_small(small))),
        _sanitizing(),
        _training("train-projected", scratch, small),
        _training("train-nf", scratch, small),
    ]


def builds(checkout: Path) -> list[Step]:
    """These need only the host's cores."""
    return [
        Step(f"build-{name_of(checkout)}-{plugin}", _python("benchmarks.peer", str(checkout), plugin), proof="Loaded")
        for plugin in ("bias_act", "upfirdn2d")
    ]


def comparisons(checkouts: Sequence[Path], small: bool) -> list[Step]:
    """Each of these has the machine to itself."""
    common = ["--device=cuda", f"--threads={min(4, os.cpu_count() or 1)}"]
    common.append("--small" if small else "--patience=120")  # a rehearsal may be on a slow and busy machine
    peers = [f"--peer={path}" for path in checkouts]

    def timed(name: str, *arguments: str) -> Step:
        return Step(name, _python("benchmarks", *arguments, *common))

    return [
        timed("speed-cifar", "iterations", "--work=cifar", *peers),
        timed("speed-paper256", "iterations", "--work=paper256", *peers),
        timed("speed-kernels", "kernels", *peers),
        *([_precision("precision-of-peer", checkouts[:1], small)] if checkouts else []),
        timed("overheads", "overheads", "--work=cifar"),
    ]


def _small(small: bool) -> list[str]:
    return ["--small"] if small else []
