"""Writes a pickle for an unmodified NVIDIA checkout.

It holds no source. It tells the loader to construct that checkout's own classes and fill them with the
weights. Those classes cannot be imported here, so the pickle's few instructions are spelt out.
"""

import io
import pickle
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..models import DiscriminatorConfig, GeneratorConfig
from ..storage.files import atomic_path
from .privacy import shareable
from .snapshot import CLASS_OPTIONS, Snapshot, StoredNetwork
from .upstream_arguments import CLASS_MODULES, arguments_for

_PROTOCOL = 3
_CLASS_NAMES = {GeneratorConfig: "Generator", DiscriminatorConfig: "Discriminator"}


def _value(value: Any) -> bytes:
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, _PROTOCOL)
    pickler.fast = True  # no memo, so the pieces can be joined
    pickler.dump(value)
    return buffer.getvalue()[2:-1]


def _name(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _call(function: bytes, *arguments: bytes) -> bytes:
    return function + _tuple(*arguments) + pickle.REDUCE


def _network(stored: StoredNetwork, tool: str) -> bytes:
    if type(stored.config) not in _CLASS_NAMES:
        raise InputError("NVIDIA's tools have classes only for StyleGAN2's networks, and this is another kind.")
    constructor = _name(CLASS_MODULES[tool], _CLASS_NAMES[type(stored.config)])
    # A pickle can pass keyword arguments only through the state of a partial.
    state = _tuple(constructor, _tuple(), _value(arguments_for(stored.config, tool)), _value(None))
    code = _call(_call(_name("functools", "partial"), constructor) + state + pickle.BUILD) + pickle.BINPUT + b"\0"
    tensors = {name: tensor.clone() for name, tensor in stored.tensors.items()}
    for method in (("load_state_dict", tensors), ("eval",), ("requires_grad_", False)):
        caller = _call(_name("operator", "methodcaller"), *map(_value, method))
        code += _call(caller, pickle.BINGET + b"\0") + pickle.POP
    return code


def write_pickle(snapshot: Snapshot, path: Path, tool: str) -> None:
    options = shareable(snapshot.options)
    data = options.get("training_set_kwargs")
    entries = {role: _network(stored, tool) for role, stored in snapshot.networks.items()}
    entries["training_set_kwargs"] = _value(data and {"class_name": "training.dataset.ImageFolderDataset", **data})
    entries["augment_pipe"] = _value(None)
    entries |= {key: _value(options[key]) for key in CLASS_OPTIONS if key in options}
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.write(pickle.PROTO + bytes([_PROTOCOL]) + pickle.EMPTY_DICT)
        for key, code in entries.items():
            file.writelines([_value(key), code, pickle.SETITEM])
        file.write(pickle.STOP)
