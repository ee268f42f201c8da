"""A run that starts from a network: the architecture that it takes over, and what becomes of the weights."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from ..config.presets import Values
from ..config.settings import Settings
from ..config.stored_run import StoredRun, runs_in
from ..errors import InputError
from ..models import Configs, GeneratorConfig, family_of, kind_of, outline, stored_fields
from ..models.own import OwnConfig
from ..snapshots import Snapshot, StoredNetwork, pending_download
from ..snapshots.locate import OpenedNetwork, find_file, open_network
from ..snapshots.snapshot import summarise
from ..snapshots.transfer import Transfer, transfer

# Of a network's configuration, these follow from the data or from settings. The rest are its details.
_DECIDED_BY_THE_RUN = {"img_resolution", "img_channels", "c_dim", "start_grid", "channel_base", "channel_max"}
_DECIDED_BY_THE_RUN |= {"num_fp16_res", "conv_clamp", "z_dim", "w_dim", "w_avg_beta", "lite", "mbstd_group_size"}
_DECIDED_BY_THE_RUN |= {"freeze_layers", "output_gain_rate", "backbone", "backbone_size", "feature_channels"}
_SMALLEST_SHARE = 0.25  # of G's layers outside the mapping


def with_start_network(asked: Settings, is_requeued: bool, dry_run: bool) -> tuple[Settings, OpenedNetwork | None]:
    """Return the settings with the layout of the network that they start from, and that network if it was read.

    A job that continues its run does not need the network any more, which may be gone.
    """
    is_pending = pending_download(asked.resume) is not None
    is_at_hand = not is_pending and find_file(asked.resume).is_file()
    if is_requeued and not is_at_hand and (run := _run_from_the_same_network(asked)):
        return asked.override(start_layout=run.settings.start_layout), None
    if dry_run and is_pending:
        return asked, None
    start = open_network(asked.resume)
    return asked.override(start_layout=layout_of(start.snapshot)), start


def _run_from_the_same_network(asked: Settings) -> StoredRun | None:
    return next((run for run in runs_in(Path(asked.outdir)) if run.settings.resume == asked.resume), None)


def layout_of(snapshot: Snapshot) -> dict[str, Values]:
    """Return the `settings` that give the network's architecture, and each network's further details."""
    configs = {role: network.config for role, network in _sources(snapshot).items() if role != "G_ema"}
    G, D = configs["G"], configs.get("D")
    settings: Values = {"cmax": G.channel_max}
    if family := family_of(G, D):
        settings["family"] = family
    if isinstance(G, GeneratorConfig):
        settings |= {"cbase": G.channel_base, "w_dim": G.w_dim, "mapping_layers": G.mapping.num_layers}
    if isinstance(G, GeneratorConfig | OwnConfig):
        settings["z_dim"] = vars(G)["z_dim"]
    for field, name in (("architecture", "d_architecture"), ("backbone", "backbone"), ("backbone_size",) * 2):
        if hasattr(D, field):
            settings[name] = getattr(D, field)
    layout = {"settings": Settings(**settings).given}
    for role, config in configs.items():
        if not isinstance(config, OwnConfig):
            layout[role] = {"kind": kind_of(config)} | _details(role, config, G)
    return json.loads(json.dumps(layout))


def _details(role: str, config: Any, G: Any) -> Values:
    details = {name: value for name, value in stored_fields(config).items() if name not in _DECIDED_BY_THE_RUN}
    if role == "G":
        details.get("mapping", {}).pop("num_layers", None)
        if not isinstance(config, GeneratorConfig):
            details["z_dim"] = config.z_dim  # which is no setting of its family
        return details
    details.pop("architecture", None)
    if not config.c_dim:  # these were never used
        details.pop("mapping", None)
        details.pop("cmap_dim", None)
    for name in ("channel_base", "channel_max"):
        if getattr(config, name, None) != getattr(G, name, None) and hasattr(config, name):
            details[name] = getattr(config, name)
    return details


def with_details(configs: Configs, settings: Settings) -> Configs:
    """Return the configurations with those details of the start network for which there are no settings."""
    layout, changed = settings.start_layout, {}
    for role, config in configs._asdict().items():
        details: Values = dict(layout.get(role, {}))
        if config is None or details.pop("kind", None) != kind_of(config):
            continue
        for name, setting in (("channel_base", "cbase"), ("channel_max", "cmax")):
            if getattr(settings, setting) != layout["settings"].get(setting):  # a flag has set both networks' width
                details.pop(name, None)
        if "mapping" in details:
            details["mapping"] = dataclasses.replace(config.mapping, **details["mapping"])
        fields = {name: tuple(value) if isinstance(value, list) else value for name, value in details.items()}
        changed[role] = dataclasses.replace(config, **fields)
    return configs._replace(**changed)


def _sources(snapshot: Snapshot) -> dict[str, StoredNetwork]:
    return {"G": snapshot.networks["G_ema"]} | snapshot.networks


def transfer_into(network: Any, role: str, snapshot: Snapshot) -> Transfer | None:
    """Return what the snapshot has for that network, or None if it has no such network."""
    stored = _sources(snapshot).get(role)
    if stored is None or type(stored.config) is not type(network.config):
        return None
    return transfer(stored, network)


def describe_transfer(snapshot: Snapshot, configs: Configs, location: str) -> list[str]:
    """Return lines on what is kept, adapted and new. Refuse if next to nothing fits."""
    stored_G = _sources(snapshot)["G"]
    of_G = transfer_into(outline(configs.G), "G", snapshot)
    if of_G is None:
        raise InputError(f"Nothing of {location} fits these settings: {_whose(stored_G.config)}.")
    # Blocks that only one of the two has, at another resolution, count for nothing.
    with_namesake = [name for name in of_G.new if any(key.startswith(f"{name}.") for key in stored_G.tensors)]
    carried = _outside_mapping(of_G.kept + of_G.adapted)
    if carried <= _SMALLEST_SHARE * (carried + _outside_mapping(with_namesake)):
        same_data = {name: getattr(stored_G.config, name) for name in ("img_resolution", "img_channels", "c_dim")}
        misfits = stored_G.misfits(dataclasses.replace(configs.G, **same_data)) or stored_G.misfits(configs.G)
        raise InputError(
            f"Next to nothing of {location} fits these settings: in G, {summarise(misfits)}. "
            "Leave out the flags that set the networks' shape, and it is taken from that file."
        )
    lines = [f"G: {_in_words(of_G)}"]
    if of_D := transfer_into(outline(configs.D), "D", snapshot):
        return [*lines, f"D: {_in_words(of_D)}"]
    reason = "the network's is of another kind" if "D" in snapshot.networks else "the network has none"
    return [*lines, f"D: all new, since {reason}"]


def _whose(config: Any) -> str:
    if isinstance(config, OwnConfig):
        return f"its generator is a {config.class_name}, which train(generator=...) must supply from Python"
    return f"it is of the {family_of(config, None)} family. Leave out --cfg, and the family is taken from that file"


def _outside_mapping(layers: list[str]) -> int:
    return sum(not name.startswith("mapping") for name in layers)


def _in_words(result: Transfer) -> str:
    parts = [f"{len(result.kept)} layers kept"]
    everything = result.kept + result.adapted + result.new + result.dropped
    for label, names in (("adapted", result.adapted), ("new", result.new), ("left out", result.dropped)):
        if names:
            parts.append(f"{label}: {', '.join(_shortest_names(names, everything))}")
    return "; ".join(parts)


def _shortest_names(names: list[str], everything: list[str]) -> list[str]:
    """Name a whole block in place of its layers."""
    chosen = set(names)
    shortest: dict[str, None] = {}
    for name in names:
        parts = name.split(".")
        for length in range(1, len(parts) + 1):
            prefix = ".".join(parts[:length])
            if all(other in chosen for other in everything if other.startswith(f"{prefix}.") or other == prefix):
                shortest[prefix] = None
                break
        else:
            shortest[f"{name}.const" if name == "synthesis.b4" else name] = None
    return list(shortest)
