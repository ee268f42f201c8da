"""Writes a snapshot in the format that a file's name asks for."""

import logging
import os
from pathlib import Path

from ..errors import InputError
from .export_onnx import write_onnx
from .export_pickle import write_pickle
from .export_rosinality import write_rosinality
from .native import write_snapshot
from .snapshot import Snapshot

log = logging.getLogger(__name__)

_SUFFIXES = (".pkl", ".pt", ".onnx", ".safetensors")


def check_destination(path: Path, overwrite: bool, checkout: str | None = None) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} must end in .pkl, .pt, .onnx or .safetensors.")
    if checkout is not None and path.suffix.lower() != ".pkl":
        raise InputError(f"A checkout's classes can only go into a .pkl, which {path} is not.")
    if path.is_dir():
        raise InputError(f"{path} is a folder.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists: choose another name, or replace it with --overwrite (overwrite=True).")


def write_network_file(snapshot: Snapshot, path: Path, checkout: str | None = None) -> None:
    suffix = path.suffix.lower()
    if suffix == ".onnx":
        error = write_onnx(snapshot.networks["G_ema"], path, snapshot.options.get("class_names") or ())
        log.info(f"onnxruntime gives the same images, to {error:.0e} of the largest value.")
    elif suffix == ".pkl":
        write_pickle(snapshot, path, checkout)
    elif suffix == ".pt":
        write_rosinality(snapshot, path)
    else:
        write_snapshot(snapshot, path)
