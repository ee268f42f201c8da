"""StyleGAN2-ADA training with control-theory stabilisers."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if sys.platform == "win32":
    sys.exit("Error: stylegan2ada-bmc needs Linux or macOS. On Windows, run it in WSL (`wsl --install`).")

if TYPE_CHECKING:
    from .config.settings import Settings as Settings
    from .controllers import Controller as Controller
    from .errors import InputError as InputError
    from .library import load_generator as load_generator
    from .library import train as train
    from .loss import Objective as Objective
    from .run.callbacks import Callback as Callback
    from .run.callbacks import Training as Training
    from .run.callbacks import Verdict as Verdict
    from .run.divergence import Diverged as Diverged
    from .run.result import Run as Run
    from .snapshots.export_edited import save_network as save_network

# Each is imported at its first use, so that --help does not wait for torch.
_MODULES = {
    "Callback": "run.callbacks",
    "Controller": "controllers",
    "Diverged": "run.divergence",
    "InputError": "errors",
    "Objective": "loss",
    "Run": "run.result",
    "Settings": "config.settings",
    "Training": "run.callbacks",
    "Verdict": "run.callbacks",
    "load_generator": "library",
    "save_network": "snapshots.export_edited",
    "train": "library",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
