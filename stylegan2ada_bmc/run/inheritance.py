"""Gives a fork's engine its parent's state. What has no counterpart there starts afresh."""

import logging
from typing import Any

from ..config.settings import Settings
from ..controllers import NegativeFeedback
from ..engine.engine import Engine
from .forks import OUTPUT_GAIN
from .state import Tree

log = logging.getLogger(__name__)


def take_discriminator(D: Any, parents: Any, tensors: Tree) -> None:
    """Load the parent's weights. The gain is its weight times a rate, which depends on the settings."""
    old_rate, new_rate = (getattr(network.config, "output_gain_rate", 0) for network in (parents, D))
    if old_rate != new_rate:
        gain = old_rate * tensors.pop(OUTPUT_GAIN).item() if old_rate else 1.0
        if new_rate:
            tensors[OUTPUT_GAIN] = D.output_layer.weight.new_tensor(gain / new_rate)
        else:
            log.info(f"Without its parent's form of BMC, D's logits lose their gain of {gain:.3g}.")
    D.load_state_dict(tensors)


def inherit(engine: Engine, old: Settings, networks: dict[str, Any], common: Tree, shares: list[Tree]) -> None:
    """Load the parent's state, `common` and `shares`, which are used up. `old` and `networks` are its too."""
    new = engine.settings
    for role, network in networks.items():
        moments = common[f"{role}_optimizer"] if new.optimizer == old.optimizer else {}
        common[f"{role}_optimizer"] = _renumbered(moments, network, getattr(engine, role))
    if new.aug != "ada" or old.aug == "diffaugment":
        del common["augment"]  # p is a setting, or never was a probability
    has_same_weights = _weight_names(networks["D"]) == _weight_names(engine.D)
    for share in shares:
        share["statistics"] = {"moments": {}, "latest": {}}
        share.pop("joined_passes", None)
        if new.seed != old.seed:
            share["streams"] = None
        if (new.seed, new.batch) != (old.seed, old.batch):
            share["controllers"].pop("BrownianMotion", None)  # its noise and its last batch's logits
        if not has_same_weights:
            share["controllers"].pop("NegativeMomentum", None)
        for name, options in old.own_controllers.items():
            if new.own_controllers.get(name) != options or new.batch != old.batch or not has_same_weights:
                share["controllers"].pop(name, None)  # its state may have another shape now
    if (new.nf_buffer, new.batch) != (old.nf_buffer, old.batch):
        _refill_buffers(engine, [share["controllers"].pop("NegativeFeedback", None) for share in shares])
    engine.load_state(common, shares)


def _weight_names(network: Any) -> list[str]:
    return [name for name, _ in network.named_parameters()]


def _renumbered(moments: Tree, old: Any, new: Any) -> Tree:
    """Return the moments under the new network's parameter numbers, which change when layers are frozen."""
    by_name = {name: moments.get(str(index)) for index, name in enumerate(_weight_names(old))}
    return {str(index): by_name[name] for index, name in enumerate(_weight_names(new)) if by_name.get(name)}


def _refill_buffers(engine: Engine, states: list[Any]) -> None:
    """Hand NF as many of the stored samples as its new buffers hold."""
    processes = engine.processes
    for controller in engine.controllers:
        if isinstance(controller, NegativeFeedback) and all(states):
            room = len(controller.reals.samples) * processes.count // len(states)
            for state in states:
                for filled in ("reals._extra_state", "fakes._extra_state"):
                    state[filled] = min(state[filled], room)
            controller.load_shares(states, processes.rank, processes.count)
