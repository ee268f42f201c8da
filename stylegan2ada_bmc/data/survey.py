"""Checks a source's pictures before training, and remembers the outcome for a large one."""

import contextlib
import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..errors import InputError
from ..files import atomic_path, cache_dir
from . import pictures
from .fit import SameSize
from .source import Source

log = logging.getLogger(__name__)

# Pictures are decoded before training until this many pixels have been; after that, only their headers.
_DECODE_BUDGET = 2**28
_WORTH_REMEMBERING = 1000
_MEMO_VERSION = 1


class _Findings(NamedTuple):
    skipped: list[int]
    side: int
    grey: bool


def survey(source: Source, resolution: int | None) -> tuple[np.ndarray, int, int]:
    """The indices of the usable pictures, their one resolution, and the channels that they need."""
    memo, everything = _memo_path(source, resolution), np.arange(len(source))
    if memo and (known := _recall(memo)):
        # The skipped ones get another try, since their fault may have been the disk's.
        one_good = int(np.delete(everything, known.skipped)[0])
        found = _examine(source, [one_good, *known.skipped], resolution, known.grey)
    else:
        found = _examine(source, range(len(source)), resolution, grey=True)
        if memo:
            with contextlib.suppress(OSError), atomic_path(memo) as partial:
                partial.write_text(json.dumps(found))
    return np.delete(everything, found.skipped), found.side, 1 if found.grey else 3


def _memo_path(source: Source, resolution: int | None) -> Path | None:
    if source.uniform or len(source) < _WORTH_REMEMBERING or not (stamp := source.stamp()):
        return None
    key = hashlib.sha256(repr((_MEMO_VERSION, stamp, resolution)).encode()).hexdigest()
    return cache_dir() / "surveys" / f"{key}.json"


def _recall(memo: Path) -> _Findings | None:
    try:
        return _Findings(*json.loads(memo.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _examine(source: Source, indices: Sequence[int], resolution: int | None, grey: bool) -> _Findings:
    skipped, budget, sizes = [], _DECODE_BUDGET, SameSize("--resolution to crop and resize them")
    for index in tqdm(indices, "Checking pictures", unit="", delay=1, leave=False, disable=None):
        name = source.name(index)
        try:
            with pictures.reading(name), source.open(index) as image:
                if budget > 0:
                    image = pictures.as_shown(image)
                    budget -= image.width * image.height
                grey = grey and pictures.is_grey(image)
        except pictures.Unreadable as reason:
            log.warning(f"Skipped {name}: {reason}")
            skipped.append(index)
            continue
        sizes.check(name, (resolution, resolution) if resolution else image.size)
        if source.uniform:
            break
    if not sizes.side:
        raise InputError(f"None of the pictures in {source.location} can be read.")
    return _Findings(skipped, sizes.side, grey)
