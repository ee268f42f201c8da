"""StyleGAN2's networks as NVIDIA's PyTorch tools and their forks pickle them, and as we do for such a checkout."""

import math
import re
from collections.abc import Callable
from typing import Any

from ..errors import Complaint
from ..storage.safe_pickle import ForbiddenName, Placeholder
from .foreign import layers_of, tensor_of, tensors_of, unknown_layer
from .snapshot import StoredNetwork
from .upstream_arguments import CLASS_MODULES, config_for

_HUMAN_GRID = (2, 4)  # StyleGAN-Human's, which the tensors show and the arguments need not


class PersistentModule(Placeholder):
    """A module as upstream's persistence stores it: a class name, and the instance's attributes."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.name, self.state = record["class_name"], record["state"]

    def stored(self) -> StoredNetwork:
        layers, tensors = layers_of(self), tensors_of(self)
        generator = self.class_name == "Generator"
        if "synthesis.input" in layers:
            raise Complaint("it is a StyleGAN3 generator, and only StyleGAN2 networks can be read")
        first_layer = "synthesis.b4.conv1" if generator else "b4.conv"
        if first_layer not in layers:
            raise Complaint(f"its {self.class_name} is not StyleGAN2's: it has no layer {first_layer}")
        for path, layer in layers.items():
            if not isinstance(layer, PersistentModule):
                raise unknown_layer(path, layer.class_name)
        # The two tools have different defaults for these, so they are read off the network itself.
        blocks = [block for path, block in layers.items() if re.fullmatch(r"(synthesis\.)?b\d+", path)]
        defaults = {
            "num_fp16_res": sum(bool(block.state.get("use_fp16")) for block in blocks),
            "conv_clamp": layers[first_layer].state["conv_clamp"],
        }
        if generator:
            defaults["w_avg_beta"] = layers["mapping"].state["w_avg_beta"]
            defaults["start_grid"] = tuple(tensors["synthesis.b4.const"].shape[:0:-1])
        elif tensors["b4.fc.weight"].shape[1] == math.prod(_HUMAN_GRID) * len(tensors["b4.conv.weight"]):
            defaults["start_grid"] = _HUMAN_GRID
        config = config_for(self.class_name, self.state["_init_kwargs"], self.state["_init_args"], defaults)
        return StoredNetwork(config, tensors)


class Constructed(Placeholder):
    """A network as our export for a checkout writes it: a constructor call, and then calls of its methods."""

    def __init__(self, class_name: str, arguments: dict[str, Any]) -> None:
        self.name, self.arguments, self.state = class_name, arguments, {}

    def stored(self) -> StoredNetwork:
        tensors = {name: tensor_of(value) for name, value in self.state.items()}
        return StoredNetwork(config_for(self.class_name, self.arguments), tensors)


class _Partial:
    def __init__(self, _function: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.function, _, self.arguments, _ = state

    def __call__(self) -> Any:
        return self.function(**self.arguments)


def _method_caller(name: str, *arguments: Any) -> Callable[[Constructed], None]:
    if name not in ("load_state_dict", "eval", "requires_grad_"):
        raise ForbiddenName(f"the method {name}")
    return lambda network: network.state.update(*arguments[: name == "load_state_dict"])


def _constructor(class_name: str) -> Callable[..., Constructed]:
    return lambda **arguments: Constructed(class_name, arguments)


NAMES: dict[str, Callable[..., Any]] = {
    "torch_utils.persistence._reconstruct_persistent_obj": PersistentModule,
    "functools.partial": _Partial,
    "operator.methodcaller": _method_caller,
    **{
        f"{module}.{name}": _constructor(name)
        for module in CLASS_MODULES.values()
        for name in ("Generator", "Discriminator")
    },
}
