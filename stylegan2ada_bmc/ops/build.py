"""Compiles the kernels into a shared library with ninja, once per source, compiler and target."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock
import ninja
import torch

from ..storage.files import cache_dir, sha256_of

SOURCE_DIR = Path(__file__).with_name("csrc")
SYSTEM_TOOLKITS = Path("/usr/local")
KERNEL_NAMES = ("bias_act", "styled_act", "upfirdn2d")
CUDA_ONLY_NAMES = ("warp",)
_COMMON_FLAGS = ("-std=c++17", "-O3")
_VECTOR_FLAGS = {
    "AVX2": ("-mavx2", "-mfma"),
    "AVX512": ("-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma", "-mprefer-vector-width=512"),
}


class KernelError(Exception):
    """The kernels cannot be built, loaded or trusted. The message says why, in one line."""


@dataclass(frozen=True)
class Toolchain:
    name: str
    suffix: str
    compiler: tuple[str, ...]
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...] = ()


def cpu_toolchain() -> Toolchain:
    compiler = tuple(shlex.split(os.environ.get("CXX") or "c++"))
    if not shutil.which(compiler[0]):
        raise KernelError(f"no C++ compiler named {compiler[0]} was found (install one, or set CXX)")
    # OpenMP's symbols stay unresolved and bind to the copy that torch has loaded: one thread pool, not two.
    apple = sys.platform == "darwin"
    openmp = ("-Xpreprocessor", "-fopenmp") if apple else ("-fopenmp",)
    vectors = _VECTOR_FLAGS.get(torch.backends.cpu.get_cpu_capability(), ())
    if "-mavx512f" in vectors and torch.cpu.get_capabilities().get("avx512_bf16"):
        vectors = (*vectors, "-mavx512bf16")
    flags = (*_COMMON_FLAGS, "-fPIC", "-fvisibility=hidden", "-fno-trapping-math", *openmp, *vectors)
    return Toolchain("cpu", ".cpp", compiler, flags, ("-undefined", "dynamic_lookup") if apple else ())


def find_nvccs() -> list[Path]:
    """Every nvcc in the usual places. Those of torch's major release come first: they suit its driver and cards."""
    from_pip = [path for entry in sys.path for path in sorted(Path(entry).glob("nvidia/cu*/bin/nvcc"))]
    homes = [os.environ.get("CUDA_HOME"), sys.prefix, os.environ.get("CONDA_PREFIX")]
    candidates = [
        *from_pip,
        *(Path(home, "bin", "nvcc") for home in homes if home),
        *(Path(folder, "nvcc") for folder in os.get_exec_path() if folder),
        *sorted(SYSTEM_TOOLKITS.glob("cuda*/bin/nvcc")),
    ]
    distinct: dict[Path, Path] = {}
    for path in candidates:
        if shutil.which(path):
            distinct.setdefault(path.resolve(), path.absolute())
    release = f"release {_cuda_major()}.".encode()
    return sorted(distinct.values(), key=lambda nvcc: release not in _version_of([str(nvcc)]))


def find_nvcc() -> Path | None:
    """The one that is tried first."""
    return next(iter(find_nvccs()), None)


def _cuda_major() -> str:
    return (torch.version.cuda or "").partition(".")[0]


def _version_of(compiler: Sequence[str]) -> bytes:
    try:
        return subprocess.run([*compiler, "--version"], capture_output=True, check=False).stdout
    except OSError:
        return b""  # its build will say why


def _how_to_get_nvcc() -> str:
    if _cuda_major() == "12":
        return (
            f"CUDA 12's wheels have no nvcc: run `conda install -c conda-forge cuda-nvcc={torch.version.cuda}`, "
            "or set CUDA_HOME to a CUDA 12 toolkit"
        )
    return "install this package's `cuda` extra, or set CUDA_HOME to a CUDA toolkit"


def cuda_toolchains(*architectures: int) -> list[Toolchain]:
    """One for each nvcc, in the order to try them."""
    targets = tuple(f"-gencode=arch=compute_{number},code=sm_{number}" for number in architectures)
    compile_flags = (*_COMMON_FLAGS, "-Xcompiler=-fPIC", *targets)
    # The nvcc from PyPI looks for its runtime in lib64, but is installed with it in lib.
    toolchains = [
        Toolchain("cuda", ".cu", (str(nvcc),), compile_flags, (*targets, f"-L{nvcc.parent.parent / 'lib'}"))
        for nvcc in find_nvccs()
    ]
    if not toolchains:
        raise KernelError(f"nvcc was not found ({_how_to_get_nvcc()})")
    return toolchains


def build(toolchain: Toolchain) -> Path:
    """Return the library, compiling it unless the cache has it whole. Processes may call this side by side."""
    sources = {path.name: path.read_bytes() for path in sorted(SOURCE_DIR.iterdir())}
    sources["build.ninja"] = _ninja_script(toolchain).encode()
    try:
        identity = repr((sources, _version_of(toolchain.compiler), platform.machine(), platform.libc_ver()))
        digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
        folder = cache_dir() / "kernels" / f"{toolchain.name}-{digest}"
        library = folder / "kernels.so"
        if not _is_intact(library):
            folder.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(folder / "lock"):
                if not _is_intact(library):
                    linked = _compile(folder, sources)
                    checksum = sha256_of(linked)
                    linked.replace(library)
                    library.with_suffix(".sha256").write_text(checksum)
    except OSError as error:
        raise KernelError(f"they could not be built ({error})") from error
    return library


def _is_intact(library: Path) -> bool:
    """Loading a damaged library kills the process, so it is held against the checksum from its build."""
    try:
        return library.with_suffix(".sha256").read_bytes() == sha256_of(library).encode()
    except FileNotFoundError:
        return False


def _ninja_script(toolchain: Toolchain) -> str:
    def command(*flags: str) -> str:
        return shlex.join([*toolchain.compiler, *flags]).replace("$", "$$")

    names = (*KERNEL_NAMES, *CUDA_ONLY_NAMES) if toolchain.suffix == ".cu" else KERNEL_NAMES
    lines = [
        "rule compile",
        f"  command = {command(*toolchain.compile_flags)} -c $in -o $out",
        "rule link",
        f"  command = {command('-shared', *toolchain.link_flags)} $in -o $out",
        *(f"build {name}.o: compile {name}{toolchain.suffix}" for name in names),
        f"build linked.so: link {' '.join(f'{name}.o' for name in names)}",
    ]
    return "\n".join(lines) + "\n"


def _compile(folder: Path, sources: dict[str, bytes]) -> Path:
    for leftover in (*folder.glob("*.o"), folder / "linked.so", folder / ".ninja_log"):
        leftover.unlink(missing_ok=True)  # whatever damaged the library may have damaged these
    for name, content in sources.items():
        (folder / name).write_bytes(content)
    log = folder / "build.log"
    with log.open("wb") as output:
        program = shutil.which("ninja", path=ninja.BIN_DIR) or "ninja"
        status = subprocess.call([program], cwd=folder, stdout=output, stderr=output)
    if status != 0:
        raise KernelError(f"{folder.name.partition('-')[0].upper()} compilation failed (see {log})")
    return folder / "linked.so"
