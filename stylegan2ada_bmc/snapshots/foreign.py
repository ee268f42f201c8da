"""What the readers of other tools' networks share."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeGuard

import pydantic
import torch
from torch import Tensor

from ..errors import Complaint
from ..storage.safe_pickle import Placeholder
from ..storage.torch_files import PickledTensor


def checked_config(config_class: type, arguments: Mapping[str, Any]) -> Any:
    """Return the configuration, or complain by name of an argument that is unknown, absent or of another type."""
    fields: dict[str, Any] = {field.name: field for field in dataclasses.fields(config_class)}
    if unknown := [name for name in arguments if name not in fields]:
        raise Complaint(f"it has the argument {unknown[0]}, which is unknown here and might change its results")
    values = {}
    for name, field in fields.items():
        if name in arguments:
            try:
                values[name] = pydantic.TypeAdapter(field.type).validate_python(arguments[name])
            except pydantic.ValidationError:
                raise Complaint(f"its argument {name} has a value that cannot be used") from None
        elif field.default is dataclasses.MISSING:
            raise Complaint(f"it does not give its {name}")
    return config_class(**values)


def unknown_layer(path: str, class_name: str) -> Complaint:
    return Complaint(f"its layer {path} has the class {class_name}, which such a network does not have here")


def stand_in_noise(shape: torch.Size, layer: int) -> Tensor:
    """Return a noise plane for a layer that has none stored. It is the same at every reading."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(layer))


def tensor_of(value: PickledTensor | Tensor) -> Tensor:
    return value.detach() if isinstance(value, Tensor) else value.copy()


def is_module(value: object) -> TypeGuard[Placeholder]:
    return isinstance(value, Placeholder) and isinstance(value.state, dict) and "_modules" in value.state


def layers_of(module: Placeholder) -> dict[str, Placeholder]:
    """Return what torch's named_modules would, for a pickled module. The module itself has the empty name."""
    found = {"": module}
    for name, child in module.state["_modules"].items():
        if child is not None:
            found |= {f"{name}.{path}".rstrip("."): layer for path, layer in layers_of(child).items()}
    return found


def tensors_of(module: Placeholder) -> dict[str, Tensor]:
    """Return what torch's state_dict would, for a pickled module."""
    found = {}
    for path, layer in layers_of(module).items():
        unsaved = layer.state.get("_non_persistent_buffers_set")
        for name, value in (layer.state["_parameters"] | layer.state["_buffers"]).items():
            if value is not None and not (isinstance(unsaved, set) and name in unsaved):
                found[f"{path}.{name}".lstrip(".")] = tensor_of(value)
    return found
