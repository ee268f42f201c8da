"""Builds the controllers that a run's settings ask for, and sizes the memory that they may take."""

import importlib
import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..config.settings import Settings
from ..config.shape import DatasetInfo
from ..controllers import Controller, NegativeFeedback
from ..errors import InputError
from ..runtime.devices import total_memory
from ..runtime.processes import Processes
from .plugins import Plugins
from .streams import stream_seed

PAPER_BUFFER_BATCHES = 100
DEFAULT_BUFFER_BYTES = 4 * 2**30  # per process
# A controller's constructor gets each of these that it has a parameter for.
OFFERED = ("seed", "weights", "shape", "label_dim", "batch", "average", "compact")


def buffer_bytes(settings: Settings, info: DatasetInfo, batches: int) -> int:
    """Return what NF's two buffers take in each process."""
    return NegativeFeedback.compact_bytes(batches * settings.batch_per_process, info.image_shape, info.label_dim)


def with_buffer_size(settings: Settings, info: DatasetInfo, device: torch.device) -> Settings:
    """Size NF's buffers: the paper's 100 batches, or as many as fit in 4 GiB. Never over half the device's memory."""
    if settings.nf_lambda == 0:
        return settings
    per_batch = buffer_bytes(settings, info, 1)
    room = total_memory(device) // 2 // (1 if device.type == "cuda" else settings.gpus)
    fitting = min(PAPER_BUFFER_BATCHES, min(DEFAULT_BUFFER_BYTES, room) // per_batch)
    batches = settings.nf_buffer or max(1, fitting)
    if batches * per_batch > room:
        raise InputError(
            f"--nf-buffer={batches} needs {batches * per_batch / 2**30:.1f} GiB in each process, "
            f"but half the memory of {device} holds only {room // per_batch} batches."
        )
    return settings.derive(nf_buffer=batches)


def create_controllers(
    settings: Settings,
    shape: Sequence[int],
    label_dim: int,
    D_weights: Iterable[Tensor],
    processes: Processes,
    plugins: Plugins = Plugins(),
    compact: bool = True,
) -> list[Controller]:
    """Return the built-in controllers that are on, and then the plug-ins. `shape` is one sample's."""
    wanted = []
    for row in settings.built_in_controllers:
        module, _, name = row.implementation.partition(":")
        implementation = getattr(importlib.import_module(f"..controllers.{module}", __package__), name)
        wanted.append((implementation, row.options(settings), row.short))
    for implementation in plugins.controllers:
        wanted.append((implementation, settings.own_controllers[implementation.__name__], implementation.__name__))
    offered: dict[str, Any] = {
        "weights": list(D_weights),
        "shape": tuple(shape),
        "label_dim": label_dim,
        "batch": settings.batch_per_process,
        "average": processes.average,
        "compact": compact,
    }
    controllers = []
    for implementation, options, stream in wanted:
        seed = stream_seed(settings.seed, stream, 0 if implementation.draws_alike else processes.rank)
        # On the device, since buffers may be too large to pass through the host.
        with processes.device, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            controller = implementation(**_taken_by(implementation, offered | {"seed": seed}) | options)
        controller.rng.manual_seed(seed)
        controllers.append(controller.to(processes.device))
    return controllers


def check_options(implementation: type[Controller], options: dict[str, Any]) -> None:
    try:
        inspect.signature(implementation).bind(**_taken_by(implementation, dict.fromkeys(OFFERED)) | options)
    except TypeError as error:
        raise InputError(f"The options do not fit the controller {implementation.__name__}: {error}.") from error


def _taken_by(implementation: type[Controller], offered: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(implementation).parameters
    return {name: value for name, value in offered.items() if name in parameters}
