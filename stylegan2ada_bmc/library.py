"""The functions that the package offers at its top. docs/python.md shows them in use."""

import logging
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .config.settings import Settings
from .errors import InputError
from .run import launch
from .run.callbacks import Callback
from .run.request import ControllerRequest, gather
from .run.result import Run
from .runtime.console import Console
from .snapshots import load_snapshot


def train(
    settings: Settings | None = None,
    callbacks: Sequence[Callback] = (),
    *,
    config: str | Path | None = None,
    controller: ControllerRequest | list[ControllerRequest] | None = None,
    generator: type[nn.Module] | None = None,
    discriminator: type[nn.Module] | None = None,
    dry_run: bool = False,
    quiet: bool = False,
    **values: Any,
) -> Run:
    """Train as train.py does, and return the run.

    `values` are its flags, and override `settings` or the `config` file. `loss` may also be an Objective.
    A signal such as Ctrl-C saves the state, and then has its usual effect.
    """
    if settings is not None and (config is not None or not isinstance(settings, Settings)):
        raise InputError("train takes either a Settings or config=FILE, and keywords that override it.")
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise InputError(f"`callbacks` takes instances of stylegan2ada_bmc.Callback, which {callback!r} is not.")
    if controller is None:
        controller = []
    controllers = controller if isinstance(controller, list) else [controller]
    request = gather(values, settings or config, controllers, generator, discriminator)
    with Console(quiet), _apart_from_the_callers_log():
        run = launch.train(request.settings, request.plugins, callbacks, dry_run)
    if run.signal:
        signal.raise_signal(run.signal)
    return run


@contextmanager
def _apart_from_the_callers_log() -> Iterator[None]:
    """A handler of the caller's would print every line a second time."""
    logger = logging.getLogger(__package__)
    before, logger.propagate = logger.propagate, False
    try:
        yield
    finally:
        logger.propagate = before


def load_generator(
    network: str | Path, device: str | torch.device = "cpu", generator: type[nn.Module] | None = None
) -> Any:
    """Return the averaged generator of a snapshot or NVIDIA pickle, as a torch module ready for sampling.

    `network` is whatever --network takes. No code in the file is run, so a network that was trained
    with a `generator` class needs that class again.
    """
    stored = load_snapshot(network).networks["G_ema"]
    if generator:
        stored = stored.with_class(generator)
    return stored.build().to(device)
