"""Reads the snapshots of stylegan2-ada-pytorch, stylegan3 and TensorFlow, without running their code.

The source that those pickles carry is never looked at. Each name on the allow-list builds a plain record.
"""

import io
import json
import pickle
import re
import warnings
from collections.abc import Callable
from typing import IO, Any

import torch
from torch import Tensor

from ..storage import safe_pickle
from ..storage.safe_pickle import ForbiddenName, PickledArray
from . import tensorflow
from .snapshot import CLASS_OPTIONS, ROLES, Snapshot, StoredNetwork
from .upstream_arguments import CLASS_MODULES, config_for


class PersistentModule:
    """A module as upstream's persistence stores it: a class name, and the instance's attributes."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.class_name, self.state = record["class_name"], record["state"]

    def child(self, name: str) -> Any:
        return self.state["_modules"].get(name)

    def tensors(self) -> dict[str, Tensor]:
        own = self.state["_parameters"] | self.state["_buffers"]
        found = {name: _tensor(value) for name, value in own.items() if value is not None}
        for prefix, child in self.state["_modules"].items():
            found |= {f"{prefix}.{name}": tensor for name, tensor in child.tensors().items()}
        return found

    def stored(self) -> StoredNetwork:
        generator = self.class_name == "Generator"
        body = self.child("synthesis") if generator else self
        if generator and body.child("input"):
            raise ValueError("it is a StyleGAN3 generator, and only StyleGAN2 networks can be read")
        # The two tools have different defaults for these, so they are read off the network itself.
        blocks = [block for name, block in body.state["_modules"].items() if re.fullmatch(r"b\d+", name)]
        layer = body.child("b4").child("conv1" if generator else "conv")
        defaults = {
            "num_fp16_res": sum(bool(block.state.get("use_fp16")) for block in blocks),
            "conv_clamp": layer.state["conv_clamp"],
        }
        if generator:
            defaults["w_avg_beta"] = self.child("mapping").state["w_avg_beta"]
        config = config_for(self.class_name, self.state["_init_kwargs"], self.state["_init_args"], defaults)
        return StoredNetwork(config, self.tensors())


class _Exported:
    """A network as our export writes it: a constructor call, and then calls of its methods."""

    def __init__(self, class_name: str, arguments: dict[str, Any]) -> None:
        self.class_name, self.arguments = class_name, arguments
        self.state: dict[str, Any] = {}

    def stored(self) -> StoredNetwork:
        tensors = {name: _tensor(value) for name, value in self.state.items()}
        return StoredNetwork(config_for(self.class_name, self.arguments), tensors)


class _Partial:
    def __init__(self, _function: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.function, _, self.arguments, _ = state

    def __call__(self) -> Any:
        return self.function(**self.arguments)


def _method_caller(name: str, *arguments: Any) -> Callable[[_Exported], None]:
    if name not in ("load_state_dict", "eval", "requires_grad_"):
        raise ForbiddenName(f"the method {name}")
    return lambda network: network.state.update(*arguments[: name == "load_state_dict"])


def _storage(data: bytes) -> PickledArray:
    """Upstream's tensors are torch files inside the pickle, which torch would unpickle without limits."""
    try:
        with warnings.catch_warnings(action="ignore"):
            storage = torch.load(io.BytesIO(data), "cpu", weights_only=True)
            return PickledArray(torch.empty(0, dtype=storage.dtype).set_(storage).float().numpy())
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        raise ForbiddenName(named[1]) if named else ValueError("a tensor in it is damaged") from error


def _view(
    storage: PickledArray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any
) -> PickledArray:
    flat = torch.from_numpy(storage.array)
    view = flat.as_strided(shape, strides, offset)
    if view.numel() > flat.numel():
        raise ValueError("a tensor in it is larger than its data")
    return PickledArray(view.numpy())


def _tensor(value: PickledArray | Tensor) -> Tensor:
    return value.detach() if isinstance(value, Tensor) else torch.tensor(value.array, dtype=torch.float32)


def _constructor(class_name: str) -> Callable[..., _Exported]:
    return lambda **arguments: _Exported(class_name, arguments)


_ALLOWED: dict[str, Callable[..., Any]] = {
    "torch_utils.persistence._reconstruct_persistent_obj": PersistentModule,
    "dnnlib.tflib.network.Network": tensorflow.Network,
    "dnnlib.util.EasyDict": dict,
    "collections.OrderedDict": dict,
    "builtins.set": set,
    "__builtin__.set": set,
    "torch.storage._load_from_bytes": _storage,
    "torch._utils._rebuild_tensor_v2": _view,
    "torch._utils._rebuild_parameter": lambda data, *_: data,
    "functools.partial": _Partial,
    "operator.methodcaller": _method_caller,
    **{
        f"{module}.{name}": _constructor(name)
        for module in CLASS_MODULES.values()
        for name in ("Generator", "Discriminator")
    },
}


def read_pickle(file: IO[bytes]) -> Snapshot:
    content = safe_pickle.load(file, _ALLOWED)
    if isinstance(content, tuple | list):
        return tensorflow.convert(*content)
    if not isinstance(content, dict):
        raise ValueError("it is neither a dictionary of networks nor TensorFlow's three")
    networks = {role: content[role].stored() for role in ROLES if content.get(role) is not None}
    pipe = content.get("augment_pipe")
    kept = {key: content[key] for key in ("training_set_kwargs", *CLASS_OPTIONS) if content.get(key)}
    options = json.loads(json.dumps(kept, default=lambda _: None))
    return Snapshot(networks, pipe.tensors()["p"].item() if pipe else None, None, options)
