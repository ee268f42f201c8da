"""A network as NVIDIA's `torch_utils.persistence` stores one: a record for each module, with its class's source.

That source is portable_networks.py. Our own reader takes the arguments and the tensors, and never looks at it.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..models import DiscriminatorConfig, GeneratorConfig
from ..models.constructor_arguments import constructor_arguments
from . import portable_networks
from .snapshot import StoredNetwork

CLASS_NAMES = {GeneratorConfig: "Generator", DiscriminatorConfig: "Discriminator"}
# With its last lines, networks that a script builds from these classes can be pickled again too.
SOURCE = f"""{inspect.getsource(portable_networks)}

from torch_utils import persistence

for _part in Part.__subclasses__():
    globals()[_part.__name__] = persistence.persistent_class(_part)
"""
_RECORD_VERSION = 6


@dataclass(frozen=True)
class Call:
    """Stands for what a function will return in the process that loads the pickle."""

    function: str  # its dotted name there
    argument: dict[str, Any]


def network_record(stored: StoredNetwork) -> Call:
    arguments = constructor_arguments(stored.config)
    with torch.device("meta"):
        outline = getattr(portable_networks, CLASS_NAMES[type(stored.config)])(**arguments)
    # stylegan3's loader sets attributes on these groups.
    groups = {name: Call("dnnlib.util.EasyDict", value) for name, value in arguments.items() if isinstance(value, dict)}
    return _record(outline, stored.tensors, arguments | groups)


def no_discriminator_record() -> Call:
    return _record(portable_networks.NoDiscriminator(), {}, {})


def _record(outline: nn.Module, tensors: Mapping[str, Tensor], arguments: dict[str, Any], prefix: str = "") -> Call:
    def filled(name: str) -> Tensor:
        # A copy, since a view would take its whole storage into the file.
        return tensors[prefix + name].detach().to("cpu", torch.float32, copy=True).contiguous()

    state = {name: value for name, value in vars(outline).items() if not name.startswith("_")}
    state |= {
        "training": False,
        "_init_args": (),
        "_init_kwargs": arguments,
        "_parameters": {name: nn.Parameter(filled(name), False) for name, _ in outline.named_parameters(recurse=False)},
        "_buffers": {name: filled(name) for name, _ in outline.named_buffers(recurse=False)},
        "_modules": {name: _record(part, tensors, {}, f"{prefix}{name}.") for name, part in outline.named_children()},
    }
    header = {"type": "class", "version": _RECORD_VERSION, "module_src": SOURCE, "class_name": type(outline).__name__}
    return Call("torch_utils.persistence._reconstruct_persistent_obj", header | {"state": state})
