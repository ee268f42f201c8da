"""Checks a source's pictures before training, and remembers the outcome for a large one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..config.shape import Size
from ..errors import InputError
from . import memos, pictures
from .fit import SameSize
from .skipped import Skipped
from .source import Source

# Pictures are decoded before training until this many pixels have been; after that, only their headers.
_DECODE_BUDGET = 2**28
_MEMO_VERSION = 3


class _Findings(NamedTuple):
    skipped: list[int]
    size: tuple[int, int]
    grey: bool


def survey(source: Source, resolution: Size | None, skipped: Skipped) -> tuple[np.ndarray, Size, int]:
    """The indices of the usable pictures, their one resolution, and the channels that they need."""
    everything = np.arange(len(source))
    memo = None if source.uniform else memos.path_for("surveys", source, _MEMO_VERSION, resolution)
    if answer := memos.recall(memo):
        # The skipped ones get another try, since their fault may have been the disk's.
        known = _Findings(*answer)
        one_good = int(np.delete(everything, known.skipped)[0])
        found = _examine(source, [one_good, *known.skipped], resolution, known.grey, skipped)
    else:
        found = _examine(source, range(len(source)), resolution, True, skipped)
        memos.remember(memo, found)
    skipped.stop_if_too_many()
    return np.delete(everything, found.skipped), Size(*found.size), 1 if found.grey else 3


def _examine(
    source: Source, indices: Sequence[int], resolution: Size | None, grey: bool, skipped: Skipped
) -> _Findings:
    budget, sizes = _DECODE_BUDGET, SameSize()
    for index in tqdm(indices, "Checking pictures", unit="", delay=1, leave=False, disable=None):
        name = source.name(index)
        try:
            with pictures.reading(name), source.open(index) as image:
                if budget > 0:
                    image = pictures.as_shown(image)
                    budget -= image.width * image.height
                grey = grey and pictures.is_grey(image)
        except pictures.Unreadable as reason:
            skipped.add(index, name, str(reason))
            continue
        sizes.check(name, resolution or Size(*image.size))
        if source.uniform:
            break
    skipped.report()
    if not sizes.size:
        raise InputError(f"None of the pictures in {source.location} can be read.")
    return _Findings(list(skipped.reasons), sizes.size, grey)
