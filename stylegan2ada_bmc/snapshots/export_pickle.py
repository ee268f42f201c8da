"""Writes a pickle for projects that have NVIDIA's `torch_utils` and `dnnlib`.

By default it carries its own classes. For a named checkout it tells the loader to construct that checkout's classes and
fill them with the weights. What it calls cannot be imported here, so the pickle's few instructions are spelt out.
"""

import io
import pickle
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..models import kind_of
from ..storage.files import atomic_path
from .export_records import CLASS_NAMES, SOURCE, Call, network_record, no_discriminator_record
from .privacy import shareable
from .snapshot import CLASS_OPTIONS, Snapshot, StoredNetwork
from .upstream_arguments import CLASS_MODULES, arguments_for

_PROTOCOL = 3
_NETWORK_SLOT, _SOURCE_SLOT = b"\0", b"\1"  # in the loader's memo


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


def _with_calls(value: Any) -> bytes:
    if value is SOURCE:
        return pickle.BINGET + _SOURCE_SLOT
    if isinstance(value, Call):
        return _call(_name(*value.function.rsplit(".", 1)), _with_calls(value.argument))
    if isinstance(value, dict):
        entries = b"".join(_value(key) + _with_calls(item) + pickle.SETITEM for key, item in value.items())
        return pickle.EMPTY_DICT + entries
    return _value(value)


def _network(stored: StoredNetwork, checkout: str | None) -> bytes:
    """The instructions also leave the network in its slot."""
    if checkout is None:
        return _with_calls(network_record(stored)) + pickle.BINPUT + _NETWORK_SLOT
    constructor = _name(CLASS_MODULES[checkout], CLASS_NAMES[type(stored.config)])
    # A pickle can pass keyword arguments only through the state of a partial.
    state = _tuple(constructor, _tuple(), _value(arguments_for(stored.config, checkout)), _value(None))
    code = _call(_call(_name("functools", "partial"), constructor) + state + pickle.BUILD)
    code += pickle.BINPUT + _NETWORK_SLOT
    tensors = {name: tensor.clone() for name, tensor in stored.tensors.items()}
    for method in (("load_state_dict", tensors), ("eval",), ("requires_grad_", False)):
        caller = _call(_name("operator", "methodcaller"), *map(_value, method))
        code += _call(caller, pickle.BINGET + _NETWORK_SLOT) + pickle.POP
    return code


def _check(snapshot: Snapshot, checkout: str | None) -> None:
    if checkout is not None and checkout not in CLASS_MODULES:
        raise InputError(f"The checkout must be {' or '.join(CLASS_MODULES)}, not {checkout!r}.")
    G = snapshot.networks["G_ema"].config
    if type(G) not in CLASS_NAMES:
        raise InputError(f"A .pkl holds only StyleGAN2, and this is a {kind_of(G)}: write .onnx or .safetensors.")
    for network in snapshot.networks.values():
        if type(network.config) not in CLASS_NAMES:
            kind = kind_of(network.config)
            raise InputError(f"A .pkl holds only StyleGAN2, and D is a {kind}: leave it out with --generator-only.")
    if checkout is not None and G.start_grid != (4, 4):
        raise InputError(
            f"The classes of {checkout} draw only squares whose side is a power of two, and not {G.size}: "
            "leave out --checkout, and the pickle brings its own."
        )


def write_pickle(snapshot: Snapshot, path: Path, checkout: str | None = None) -> None:
    _check(snapshot, checkout)
    networks, options = snapshot.networks, shareable(snapshot.options)
    data = options.get("training_set_kwargs")
    # NVIDIA's loader insists on all three. A missing G is G_ema once more, which takes no room.
    entries = {"G_ema": _network(networks["G_ema"], checkout)}
    entries["G"] = _network(networks["G"], checkout) if "G" in networks else pickle.BINGET + _NETWORK_SLOT
    entries["D"] = _network(networks["D"], checkout) if "D" in networks else _with_calls(no_discriminator_record())
    entries["training_set_kwargs"] = _value(data and {"class_name": "training.dataset.ImageFolderDataset", **data})
    entries["augment_pipe"] = _value(None)
    entries |= {key: _value(options[key]) for key in CLASS_OPTIONS if key in options}
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.write(pickle.PROTO + bytes([_PROTOCOL]))
        if checkout is None or "D" not in networks:
            file.write(_value(SOURCE) + pickle.BINPUT + _SOURCE_SLOT + pickle.POP)
        file.write(pickle.EMPTY_DICT)
        for key, code in entries.items():
            file.writelines([_value(key), code, pickle.SETITEM])
        file.write(pickle.STOP)
