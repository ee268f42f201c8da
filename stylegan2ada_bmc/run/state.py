"""Saved training state: a tree of tensors and JSON values in safetensors files, one per process.

The main process's file is written last, so a state exists only once all its parts do.
"""

import json
import logging
import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from ..errors import InputError
from ..runtime.processes import Processes
from ..snapshots.best import run_snapshots
from ..storage.files import atomic_path

log = logging.getLogger(__name__)

VERSION = 5
_METADATA_KEY = "stylegan2ada-bmc/training-state"
_TENSOR_MARK = "__tensor__"
_STATES_KEPT = 2

Tree = dict[str, Any]


def _path(run_dir: Path, images: int, rank: int = 0) -> Path:
    part = f".process{rank}" if rank else ""
    return run_dir / f"training-state-{images:012d}{part}.safetensors"


def images_of(path: Path) -> int | None:
    """Return the image count of a state's main file, or None for any other file."""
    match = re.fullmatch(r"training-state-(\d{12})\.safetensors", path.name)
    return int(match[1]) if match else None


def saved_images(run_dir: Path) -> list[int]:
    """Return the image counts at which there is a state, newest first."""
    return sorted((images for images in map(images_of, run_dir.iterdir()) if images is not None), reverse=True)


def _write(tree: Tree, path: Path) -> None:
    tensors: dict[str, Tensor] = {}
    storages: set[int] = set()

    def set_aside(tensor: Tensor) -> dict[str, str]:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"a state holds JSON values and tensors, and no {type(tensor).__name__}")
        name = str(len(tensors))
        # safetensors refuses tensors that share memory. Copying only those spares NF's large buffers.
        storage = tensor.untyped_storage()
        is_shared = storage.data_ptr() in storages or storage.nbytes() != tensor.nbytes
        storages.add(storage.data_ptr())
        tensors[name] = tensor.detach().to("cpu", copy=is_shared).contiguous()
        return {_TENSOR_MARK: name}

    text = json.dumps({"version": VERSION, **tree}, default=set_aside)
    with atomic_path(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # save_file would leave it readable by its owner alone
        safetensors.torch.save_file(tensors, partial, {_METADATA_KEY: text})
        partial.chmod(mode)


def _read(path: Path) -> Tree:
    with safetensors.safe_open(path, "pt") as file:
        text = (file.metadata() or {})[_METADATA_KEY]
        if (version := json.loads(text)["version"]) > VERSION:
            raise InputError(f"{path} has state format {version}, which needs a newer release.")
        tree = json.loads(
            text, object_hook=lambda node: file.get_tensor(node[_TENSOR_MARK]) if _TENSOR_MARK in node else node
        )
    if version == 1:
        _upgrade_from_1(tree)
    if version <= 2 and "common" in tree:
        _upgrade_from_2(tree["common"])
    if version <= 3 and "common" in tree:
        _upgrade_from_3(tree["common"]["callbacks"])
    return tree


def _upgrade_from_1(tree: Tree) -> None:
    """Version 1 has no loss scales, and lists its controllers without their names."""
    if "common" in tree:
        tree["common"]["trainer"]["loss_scales"] = {}
    marks = {"before": "NegativeMomentum", "xi": "BrownianMotion", "reals.samples": "NegativeFeedback"}
    tree["own"]["controllers"] = {
        next((name for key, name in marks.items() if key in saved), "Derivative"): saved
        for saved in tree["own"]["controllers"]
    }


def _upgrade_from_2(common: Tree) -> None:
    """Version 2 saves one callback, and its pictures are square."""
    common["callbacks"] = {"Health": common.pop("health")}
    data = common["dataset"]
    data["width"] = data["height"] = data.pop("resolution")


def _upgrade_from_3(callbacks: Tree) -> None:
    """Version 3 has only Health's streaks, and knows of no good states."""
    callbacks["Health"] = {"streaks": callbacks.get("Health", {}), "good_states": {}, "has_been_varied": False}


def save_state(
    run_dir: Path, images: int, common: Tree, own: Tree, processes: Processes, also_kept: Collection[int] = ()
) -> None:
    """`common` is what all processes have alike. Raises Failure everywhere if any part cannot be written."""

    def write_part() -> None:
        if not processes.is_main:
            _write({"own": own}, _path(run_dir, images, processes.rank))

    def commit() -> None:
        _write({"processes": processes.count, "common": common, "own": own}, _path(run_dir, images))
        keep_only(run_dir, [*saved_images(run_dir)[:_STATES_KEPT], *also_kept])

    processes.together(write_part)
    processes.on_main(commit)


def keep_only(run_dir: Path, kept: list[int]) -> None:
    names = tuple(f"training-state-{images:012d}." for images in kept)
    for path in sorted(run_dir.glob("training-state-*.safetensors"), reverse=True):  # a main file before its parts
        if not path.name.startswith(names):
            path.unlink()


def load_state(run_dir: Path, images: int) -> tuple[Tree, list[Tree]]:
    """Return what is common, and each saving process's own part. Tensors are mapped, not read."""
    main = _read(_path(run_dir, images))
    return main["common"], [
        main["own"],
        *(_read(_path(run_dir, images, rank))["own"] for rank in range(1, main["processes"])),
    ]


def damage_to(run_dir: Path, images: int) -> str | None:
    try:
        load_state(run_dir, images)
    except (safetensors.SafetensorError, FileNotFoundError, ValueError, KeyError) as error:
        return str(error)
    return None


def files_after(run_dir: Path, images: int) -> list[Path]:
    """Return every part of the later states."""
    return [path for path in run_dir.glob("training-state-*.safetensors") if path > _path(run_dir, images)]


def offer_of_snapshot(run_dir: Path) -> str:
    """Return a sentence for a run whose states are of no use, with a space before it."""
    if not (snapshots := run_snapshots(run_dir)):
        return ""
    return f" A new run can start from its newest snapshot, with {shlex.quote(f'--resume={snapshots[-1]}')}."


def offer_of_fork(parent: str, images: int, flags: list[str]) -> str:
    """Return the sentences for a run that has failed, with a space before them. `parent` is what --fork takes."""
    command = shlex.join(["stylegan2ada-bmc", "train", f"--fork={parent}", *flags])
    return f" The last good state, at {images / 1000:g} kimg, is kept. To go on from it: {command}"


def newest_whole_state(run_dir: Path) -> int | None:
    """Return its image count, or None if no state was ever saved."""
    candidates = saved_images(run_dir)
    for images in candidates:
        if (damage := damage_to(run_dir, images)) is None:
            return images
        log.warning(f"The state {_path(run_dir, images).name} is damaged and is passed over ({damage}).")
    if candidates:
        raise InputError(f"Every saved state of {run_dir} is damaged.{offer_of_snapshot(run_dir)}")
    return None
