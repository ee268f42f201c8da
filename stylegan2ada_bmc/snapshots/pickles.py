"""Finds the networks in a pickle or a file of torch.save, without running its code, and hands each to its reader.

The source that some pickles carry is never looked at. Each name on the allow-list builds a plain record.
"""

import json
import logging
from collections.abc import Callable
from typing import IO, Any

from ..errors import Complaint
from ..storage import torch_files
from ..storage.safe_pickle import Placeholder
from . import persistent, projected_gan, repickled, rosinality_checkpoints, tensorflow
from .foreign import is_module, layers_of, tensor_of, tensors_of
from .persistent import Constructed, PersistentModule
from .snapshot import CLASS_OPTIONS, ROLES, Snapshot, StoredNetwork

log = logging.getLogger(__name__)

_ALLOWED: dict[str, Callable[..., Any]] = {
    **persistent.NAMES,
    "dnnlib.tflib.network.Network": tensorflow.Network,
    "dnnlib.util.EasyDict": dict,
    **{f"{module}.{kind.__name__}": kind for module in ("builtins", "__builtin__") for kind in (set, frozenset)},
}
# Names that start so become placeholders, which keep their attributes and do nothing.
_TOLERATED = (
    repickled.PACKAGE,
    "argparse.Namespace",  # rosinality's flags
    *("pg_modules.", "timm.", "dill._dill._load_type", "dill._dill._create_ftype"),  # projected-gan's networks
    *("torch.nn.", "torch.ao.nn.", "torch.float", "torch.bfloat16", "torch.device", "torch.Size"),
)


def read_pickle(file: IO[bytes]) -> tuple[Snapshot, str]:
    """Return the snapshot, and the name of its format."""
    content = torch_files.load(file, _ALLOWED, _TOLERATED)
    if rosinality_checkpoints.is_checkpoint(content):
        return rosinality_checkpoints.read_checkpoint(content), "rosinality's checkpoint"
    entries = _entries(content)
    averaged = entries.get("G_ema") or entries.get("Gs") or entries.get("G")
    if averaged is None:
        keys = ", ".join(map(str, list(entries)[:4])) + (", …" if len(entries) > 4 else "")
        raise Complaint(f"it has no generator under G_ema or G; its keys are: {keys or 'none'}")
    G_ema, format_name = _generator(averaged)
    networks = {}
    if (G := entries.get("G")) is not None:
        networks["G"] = G_ema if G is averaged else _generator(G)[0]
    if entries.get("D") is not None and (D := _discriminator(entries["D"], G_ema)):
        networks["D"] = D
    pipe, progress = entries.get("augment_pipe"), entries.get("progress")  # the second is projected-gan's
    p = tensors_of(pipe).get("p") if is_module(pipe) else None
    seen = int(tensor_of(progress["cur_nimg"])) if isinstance(progress, dict) and "cur_nimg" in progress else None
    kept = {key: entries[key] for key in ("training_set_kwargs", *CLASS_OPTIONS) if entries.get(key) is not None}
    options = json.loads(json.dumps(kept, default=lambda _: None))
    return Snapshot(networks | {"G_ema": G_ema}, None if p is None else p.item(), seen, options), format_name


def _entries(content: Any) -> dict[str, Any]:
    if isinstance(content, dict):
        return content
    if not isinstance(content, tuple | list):
        return {"G_ema": content}
    if len(content) == 1:
        return {"G_ema": content[0]}
    if len(content) != len(ROLES):
        raise Complaint(f"it is a list of {len(content)} things, and not of G, D and G_ema")
    return dict(zip(ROLES, content, strict=True))


def _is_ours(value: Any) -> bool:
    return is_module(value) and value.name.startswith(repickled.PACKAGE)


def _generator(value: Any) -> tuple[StoredNetwork, str]:
    if isinstance(value, tensorflow.Network):
        return tensorflow.generator(value), "TensorFlow pickle"
    if isinstance(value, PersistentModule) and value.class_name == "Generator":
        return value.stored(), "PyTorch pickle in NVIDIA's format"
    if isinstance(value, Constructed):
        return value.stored(), "pickle exported for a checkout of NVIDIA's"
    if _is_ours(value):
        return repickled.network(value), "pickle of this project's classes"
    if isinstance(value, Placeholder) and value.name == projected_gan.GENERATOR:
        return projected_gan.generator(value), "projected-gan's pickle"
    if isinstance(value, dict):
        raise Complaint("it has a generator's tensors without its settings, and not in rosinality's layout")
    found = value.name if isinstance(value, Placeholder) else "plain data"
    raise Complaint(f"in the place of a generator it has {found}")


def _discriminator(value: Any, generator: StoredNetwork) -> StoredNetwork | None:
    """A discriminator of another kind is left out, since the generator is of use without it."""
    if isinstance(value, tensorflow.Network):
        if option := tensorflow.unusual_option(value):
            log.info(f"The discriminator is left out: one with {option} cannot be read.")
            return None
        return tensorflow.discriminator(value, generator.config.start_grid)
    if isinstance(value, Constructed):
        return value.stored()
    if isinstance(value, PersistentModule) and value.class_name == "Discriminator" and "b4" in layers_of(value):
        return value.stored()
    if _is_ours(value):
        return repickled.network(value)
    if not is_module(value):
        raise Complaint("its D is no network")
    if value.class_name == "NoDiscriminator":  # in our exports of a generator alone
        return None
    log.info(f"The discriminator is left out: one of the class {value.class_name} cannot be read.")
    return None
