"""Tells whether two data sets are the same, wherever they lie, and if not, how they differ."""

import hashlib
import json
from typing import Any

import numpy as np
from tqdm import tqdm

from . import checksums, memos
from .dataset import Dataset
from .source import Source

# Runs store fingerprints, so a change to these, or to what is hashed, needs a new version.
_VERSION = 1
_READ_BUDGET = 2**30  # bytes, shared equally among the pictures
_LEAST_SHARE = 3 * 4096


def fingerprint_of(dataset: Dataset) -> dict[str, Any]:
    """Plain JSON about all the usable pictures, whatever the subset, and about the labels if they are used."""
    whole = dataset.whole(mirror=False)
    content, order = _picture_digests(whole.source, whole.indices)
    labels = whole.labels.astype("<i8" if whole.labels.ndim == 1 else "<f4")
    size = whole.info.size
    return {
        "version": _VERSION,
        "form": whole.source.form,
        "count": whole.info.count,
        "resolution": size.width if size.is_power_of_two_square else str(size),
        "channels": whole.info.channels,
        "content": content,
        "order": order,
        "label_dim": whole.info.label_dim,
        "labels": _digest(labels.tobytes()),
        "class_names": _digest(json.dumps(sorted(whole.class_names)).encode()),
        "class_order": _digest(json.dumps(whole.class_names).encode()),
    }


def changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """What changed, as phrases such as "the number of pictures (24, now 25)". Empty if it is the same data."""

    def differs(key: str) -> bool:
        return bool(before[key] != now[key])

    def both(key: str) -> str:
        return f"({before[key]}, now {now[key]})"

    if differs("version"):
        return [f"the version of the fingerprint {both('version')}"]
    found = []
    reordered = differs("order") and not differs("content")
    if differs("count"):
        found.append(f"the number of pictures {both('count')}")
    elif differs("content") and differs("form"):
        found.append(f"the content of the pictures, or how they are stored {both('form')}")
    elif differs("content"):
        found.append("the content of the pictures")
    elif reordered:
        found.append("the order of the pictures, which their names decide")
    if differs("resolution"):
        found.append(f"the size of the pictures {both('resolution')}")
    if differs("channels"):
        found.append(f"the number of colour channels {both('channels')}")
    if differs("label_dim"):
        found.append(f"the number of classes {both('label_dim')}")
    elif differs("labels") and not (differs("count") or reordered):  # otherwise they cannot be paired
        found.append("the labels")
    if differs("class_names"):
        found.append("the class names")
    elif differs("class_order"):
        found.append("the numbering of the classes")
    return found


def _picture_digests(source: Source, indices: np.ndarray) -> list[str]:
    """One that ignores the order of the pictures, and one that does not."""
    memo = memos.path_for("fingerprints", source, _VERSION, _digest(indices.tobytes()))
    if known := memos.recall(memo):
        return list(known)
    share, sums = max(_LEAST_SHARE, _READ_BUDGET // len(indices)), bytearray()
    for index in tqdm(indices, "Fingerprinting pictures", unit="", delay=1, leave=False, disable=None):
        sums += source.checksum(int(index), share)
    in_any_order = np.sort(np.frombuffer(sums, f"S{checksums.FORMAT.size}"))
    digests = [_digest(in_any_order.tobytes()), _digest(sums)]
    memos.remember(memo, digests)
    return digests


def _digest(content: bytes | bytearray) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
