"""Gathers what a command line or a call asks for into settings and plug-ins. Only here is named code imported."""

import contextlib
import importlib
import importlib.util
import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from torch import nn

from ..config.files import read_settings
from ..config.resolve import with_options
from ..config.settings import Settings
from ..controllers import Controller
from ..engine.plugins import Plugins
from ..errors import InputError
from ..loss import Objective
from ..storage.files import sha256_of

Options = Mapping[str, Any]
# As --controller takes it, or a class, or a class with its options.
ControllerRequest = str | type[Controller] | tuple[type[Controller], Options]

_SPECIFICATION = re.compile(r"(?P<source>.+?\.py|[\w.]+):(?P<name>\w+)(:(?P<options>.*))?", re.DOTALL)


class Request(NamedTuple):
    settings: Settings
    plugins: Plugins


def gather(
    values: Mapping[str, Any],
    base: Settings | str | Path | None = None,
    controllers: Sequence[ControllerRequest] = (),
    generator: type[nn.Module] | None = None,
    discriminator: type[nn.Module] | None = None,
) -> Request:
    """`values` override `base`, which is settings or their file. The value of `loss` may be an Objective."""
    if not isinstance(base, Settings):
        base = read_settings(Path(base).expanduser()) if base else Settings()
    values = dict(values)
    loss = values.pop("loss") if isinstance(values.get("loss"), Objective) else None
    if loss and not loss.name:
        raise InputError('A run knows its objective by name: give the Objective one, such as name="mine".')
    if "loss" in values and base.own_loss:
        values["own_loss"] = None
    for role, network in (("generator", generator), ("discriminator", discriminator)):
        if network is not None and not (isinstance(network, type) and issubclass(network, nn.Module)):
            raise InputError(f"`{role}` takes a subclass of torch.nn.Module, and not a {type(network).__name__}.")
    classes, options = _controllers([request for request in controllers if request != "none"])
    if controllers:
        earlier = {} if "none" in controllers else base.own_controllers
        values["own_controllers"] = with_options(earlier, options)
    plugins = Plugins(classes, loss, generator, discriminator)
    return Request(base.override(**values | plugins.names()), plugins)


def _controllers(requests: Sequence[ControllerRequest]) -> tuple[tuple[type[Controller], ...], dict[str, Any]]:
    classes, options = [], {}
    for request in requests:
        found, own_options = request if isinstance(request, tuple) else (request, {})
        if isinstance(found, str):
            found, own_options = _load(found)
        if not (isinstance(found, type) and issubclass(found, Controller)):
            raise InputError(f"--controller takes a subclass of stylegan2ada_bmc.Controller, which {found!r} is not.")
        if found.__name__ in options:
            raise InputError(f"--controller names a class {found.__name__} twice.")
        classes.append(found)
        options[found.__name__] = dict(own_options)
    return tuple(classes), options


def _load(specification: str) -> tuple[Any, dict[str, Any]]:
    match = _SPECIFICATION.fullmatch(specification)
    if not match:
        raise InputError(f"--controller={specification} should be FILE.py:CLASS or MODULE:CLASS, then any :a=1,b=2.")
    source, name = match["source"], match["name"]
    try:
        module = _run_file(Path(source).expanduser()) if source.endswith(".py") else importlib.import_module(source)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"--controller: {source} cannot be imported ({error}).") from error
    if not hasattr(module, name):
        raise InputError(f"--controller: {source} has no {name}.")
    return getattr(module, name), _options(match["options"] or "")


def _run_file(path: Path) -> ModuleType:
    import cloudpickle

    if not path.is_file():
        raise InputError(f"--controller: there is no file at {path}.")
    # A name of its own, so that a file called train.py or random.py hides nothing.
    name = f"plugin_{sha256_of(path)[:16]}"
    specification = importlib.util.spec_from_file_location(name, path.absolute())
    assert specification is not None and specification.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    cloudpickle.register_pickle_by_value(module)  # other processes cannot import it by that name
    return module


def _options(text: str) -> dict[str, Any]:
    options = {}
    for option in re.split(r",\s*(?=\w+=)", text) if text else ():
        name, sign, value = option.partition("=")
        if not sign:
            raise InputError(f"--controller: write the option {option!r} as NAME=VALUE.")
        options[name.strip()] = _value(value.strip())
    return options


def _value(text: str) -> Any:
    if text in ("True", "False"):
        return text == "True"
    for read in (json.loads, float):  # JSON has no .5
        with contextlib.suppress(ValueError):
            return read(text)
    return text
