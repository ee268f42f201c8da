"""Our snapshot format: a safetensors file whose one metadata entry is JSON. docs/formats.md describes it."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch

from ..errors import Complaint, InputError
from ..models import NETWORK_KINDS, MappingConfig, kind_of, stored_fields
from ..storage.files import atomic_path
from .privacy import shareable
from .snapshot import Snapshot, StoredNetwork

VERSION = 2  # 1 has no start grids and no own networks, and is read as it is
_METADATA_KEY = "stylegan2ada-bmc/snapshot"


def write_snapshot(snapshot: Snapshot, path: Path) -> None:
    header = {
        "version": VERSION,
        "networks": {
            role: {"kind": kind_of(network.config), "config": stored_fields(network.config)}
            for role, network in snapshot.networks.items()
        },
        "augment_p": snapshot.augment_p,
        "images_seen": snapshot.images_seen,
        "options": shareable(snapshot.options),
    }
    tensors = {
        f"{role}/{name}": tensor.to("cpu", copy=True).contiguous()
        for role, network in snapshot.networks.items()
        for name, tensor in network.tensors.items()
    }
    with atomic_path(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, {_METADATA_KEY: json.dumps(header)}))


def read_snapshot(content: bytes, location: str) -> Snapshot:
    """Raises ValueError, or another of Python's errors about bad data, if the file is not one of ours."""
    try:
        tensors = dict(sorted(safetensors.torch.load(content).items()))  # their order varies from call to call
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from error
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get("__metadata__", {})
    if _METADATA_KEY not in metadata:
        raise Complaint("it has none of this project's settings")
    header = json.loads(metadata[_METADATA_KEY])
    if header["version"] > VERSION:
        raise InputError(f"{location} has snapshot format {header['version']}, which needs a newer release.")
    networks = {
        role: StoredNetwork(
            _config(entry["kind"], entry["config"]),
            {key.partition("/")[2]: tensor for key, tensor in tensors.items() if key.startswith(f"{role}/")},
        )
        for role, entry in header["networks"].items()
    }
    return Snapshot(networks, header["augment_p"], header["images_seen"], header["options"])


def _config(kind: str, fields: dict[str, Any]) -> Any:
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
    }
    if "mapping" in values:
        values["mapping"] = MappingConfig(**values["mapping"])
    return NETWORK_KINDS[kind][0](**values)
