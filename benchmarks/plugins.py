"""Builds and loads a checkout's CUDA plugins on today's PyTorch, and never lets it run without them."""

import importlib
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import filelock
import ninja
import torch
from torch.utils import cpp_extension

from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.ops.build import find_nvcc
from stylegan2ada_bmc.storage.files import cache_dir

NAMES = ("bias_act", "upfirdn2d")


class FellBack(InputError):
    """The peer would run its plain PyTorch ops on a GPU, so no ratio against it would be fair."""


def insist_on_plugins(peer_name: str) -> None:
    """From here on, each op of the imported checkout gets its plugin at its first CUDA call, or raises FellBack."""
    folder = cache_dir() / "peers" / f"{peer_name}-torch{torch.__version__}-{sys.implementation.cache_tag}"
    build_and_import, failures = cpp_extension.load, list[Exception]()

    def load_plugin(name: str, **options: Any) -> Any:
        try:
            _show_the_tools(folder)
            with filelock.FileLock(folder / f"{name}.lock"):
                # torch 2.11 waits for ever on the lock file that a killed build left behind.
                Path(options["build_directory"], "lock").unlink(missing_ok=True)
                # The checkouts import it by name afterwards, and torch no longer registers it.
                sys.modules[name] = build_and_import(name=name, **options)
        except Exception as error:
            failures.append(error)  # stylegan2-ada-pytorch swallows it
            raise
        return sys.modules[name]

    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder)
    cpp_extension.load = load_plugin  # type: ignore[assignment]
    for name in NAMES:
        op: Any = _op(name)
        op._init = _insisting(name, op._init, failures)


def load(name: str) -> ModuleType:
    """The plugin of the checkout that was entered. The first time takes minutes, and the cache keeps the result."""
    op: Any = _op(name)
    op._init()
    return op._plugin


def _op(name: str) -> ModuleType:
    return importlib.import_module(f"torch_utils.ops.{name}")


def _insisting(name: str, initialise: Callable[[], bool], failures: list[Exception]) -> Callable[[], bool]:
    is_loaded = False

    def initialise_or_raise() -> bool:
        nonlocal is_loaded
        if not is_loaded:
            try:
                is_loaded = initialise()
            except Exception as error:
                failures.append(error)
        if not is_loaded:
            cause = failures[-1] if failures else None
            raise FellBack(f"its {name} plugin did not load, so it has no ratio: {_reason(cause)}") from cause
        return True

    return initialise_or_raise


def _reason(error: Exception | None) -> str:
    """A failed build's message is its whole log, in which the compiler's first error says the most."""
    if error is None:
        return "the checkout gave up before it asked torch to build"
    compilers = re.search(r"^.*\berror: .*$", str(error), re.MULTILINE)
    return compilers[0] if compilers else str(error).partition("\n")[0]


def _show_the_tools(folder: Path) -> None:
    """torch wants ninja on the PATH, and a whole CUDA toolkit around the first nvcc there."""
    home, target = _toolkit()
    cpp_extension.CUDA_HOME = str(home)
    _append_to("PATH", [Path(ninja.BIN_DIR)])
    # torch's headers include those of cuBLAS and cuSPARSE, which a slim toolkit lacks and torch's own wheels have.
    wheels = Path(torch.__file__).parents[1] / "nvidia"
    _append_to("CPLUS_INCLUDE_PATH", [target / "include", *sorted(wheels.glob("*/include"))])
    # The nvcc from PyPI has its runtime under a numbered name only, which -lcudart does not find.
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "libcudart.lock"):
        for runtime in sorted(target.glob("lib*/libcudart.so.*"))[:1]:
            if not (folder / "libcudart.so").exists():
                (folder / "libcudart.so").unlink(missing_ok=True)
                (folder / "libcudart.so").symlink_to(runtime)
    _append_to("LIBRARY_PATH", [folder])
    # A container's own list may name a dozen architectures, each of which takes as long as the one that is needed.
    os.environ["TORCH_CUDA_ARCH_LIST"] = "{}.{}".format(*torch.cuda.get_device_capability())


def _toolkit() -> tuple[Path, Path]:
    """The folders with nvcc's `bin` and with its `include`, by its own word: it may be behind a link or a script."""
    nvcc = find_nvcc()
    if nvcc is None:
        raise FileNotFoundError("nvcc was not found")
    plan = subprocess.run([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, text=True, check=True)
    variables = dict(re.findall(r"^#\$ (\w+)=(.*)$", plan.stderr, re.MULTILINE))
    home = Path(variables["_HERE_"]).parent
    return home, home / variables.get("_TARGET_DIR_", "")


def _append_to(variable: str, folders: list[Path]) -> None:
    entries = [*os.environ.get(variable, "").split(os.pathsep), *map(str, folders)]
    os.environ[variable] = os.pathsep.join(dict.fromkeys(entry for entry in entries if entry))
