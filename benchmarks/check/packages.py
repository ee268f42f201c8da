"""Which of the project's packages this Python lacks. It imports none of them."""

import importlib.util
import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# For downloads, some kinds of data, video, metrics, export, plug-ins, trackers and the usual place of the cache.
UNUSED = (
    "cloudpickle",
    "gradio",
    "huggingface-hub",
    "ijson",
    "imagecodecs",
    "imageio-ffmpeg",
    "lmdb",
    "lpips",
    "mlflow",
    "nbclient",
    "onnxruntime",
    "pi-heif",
    "platformdirs",
    "playwright",
    "pooch",
    "tifffile",
    "tomli-w",
    "torch-fidelity",
    "wandb",
)
# The steps that need one of these name it.
FOR_SOME_STEPS = ("hypothesis", "pytest", "timm")


def module_of(package: str) -> str:
    return "PIL" if package == "pillow" else package.replace("-", "_")


def missing() -> list[str]:
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {re.split(r"[^\w-]", requirement)[0] for requirement in requirements} | {*FOR_SOME_STEPS, *UNUSED}
    return sorted(name for name in names if importlib.util.find_spec(module_of(name)) is None)


def essential(packages: list[str]) -> list[str]:
    return [name for name in packages if name not in (*UNUSED, *FOR_SOME_STEPS)]


def describe(absent: list[str]) -> str:
    groups = {
        "without which nothing runs": essential(absent),
        "which some steps need": [name for name in absent if name in FOR_SOME_STEPS],
        "which no step uses": [name for name in absent if name in UNUSED],
    }
    lines = [f"Missing packages {role}: {', '.join(names)}." for role, names in groups.items() if names]
    return "\n".join(lines) or "No package is missing."
