"""Our own networks, as a script pickles them after it has loaded and edited them."""

from typing import Any

from ..errors import Complaint
from ..models import NETWORK_KINDS, MappingConfig, outline
from ..models.own import OwnConfig
from ..storage.safe_pickle import Placeholder
from .foreign import checked_config, layers_of, tensors_of, unknown_layer
from .snapshot import StoredNetwork

PACKAGE = "stylegan2ada_bmc."
_CONFIGS = {config.__name__: config for config, _ in (*NETWORK_KINDS.values(), (MappingConfig, None))}
_WITHOUT_EFFECT = ("training", "w_avg_beta")
# What a layer reads from its own configuration as it runs. One taken from another network has that network's.
_READ_BY_LAYERS = ("activation", "conv_clamp", "use_noise", "mbstd_group_size")


def network(module: Placeholder) -> StoredNetwork:
    """Edited tensors are kept. Any other edit would be lost without a word, and so is refused."""
    if "config" not in module.state:
        raise Complaint(f"it holds a {module.class_name}, and no whole network")
    config = _config(module.state["config"])
    if isinstance(config, OwnConfig):
        raise Complaint("a network of a caller's own class is read only from a snapshot")
    theirs, ours = layers_of(module), dict(outline(config).named_modules())
    if type(ours[""]).__name__ != module.class_name:
        raise Complaint(f"it holds a {module.class_name}, and no whole network")
    for path, layer in theirs.items():
        if path not in ours or type(ours[path]).__name__ != layer.class_name:
            raise unknown_layer(path, layer.class_name)
        if layer.state.get("_forward_hooks") or layer.state.get("_forward_pre_hooks"):
            raise Complaint(f"{path or 'its network'} has a hook, and only edits of tensors can be read")
        if changed := _changed_attributes(layer.state, vars(ours[path])):
            name = f"{path}.{changed[0]}".lstrip(".")
            raise Complaint(f"its {name} was changed, and only edits of tensors can be read")
    if absent := [path for path in ours if path not in theirs]:
        raise Complaint(f"its layer {absent[0]} was removed, and only edits of tensors can be read")
    return StoredNetwork(config, tensors_of(module))


def _config(record: Placeholder) -> Any:
    if record.class_name not in _CONFIGS:
        raise Complaint(f"its settings are a {record.class_name}, which this release does not have")
    fields = {name: _config(value) if isinstance(value, Placeholder) else value for name, value in record.state.items()}
    return checked_config(_CONFIGS[record.class_name], fields)


def _changed_attributes(found: dict[str, Any], expected: dict[str, Any]) -> list[str]:
    changed = [
        name
        for name, value in expected.items()
        if isinstance(value, int | float | str | None)
        and not name.startswith("_")
        and name not in _WITHOUT_EFFECT
        and found.get(name, value) != value
    ]
    if "config" in found and "config" in expected:
        theirs, ours = found["config"].state, vars(expected["config"])
        changed += [name for name in _READ_BY_LAYERS if theirs.get(name) != ours.get(name)]
    return changed
