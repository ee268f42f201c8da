"""The one window through which a collection's deep pictures become 8 bits."""

import contextlib
import logging
from collections import defaultdict

import numpy as np
from tqdm import tqdm

from ..errors import InputError
from . import pictures
from .formats.picture import Deep
from .samples import Window, bounds_of, is_within
from .source import Source

log = logging.getLogger(__name__)

_MOST_PICTURES = 1024
_SAMPLE_BUDGET = 2**27
_SMALL_PART = 1 / 4  # of the range: 14 bits stored in 16
_LEAST_SHARE = 1 / 16  # of the window, for each kind of samples in a mixed collection


def choose(source: Source, count: int) -> Window | None:
    """Return a window for the first `count` pictures, or None if the deep ones can be shown as they are."""
    excerpts, names = _excerpts(source, count)
    if not excerpts:
        return None
    bounds = {white: bounds_of(np.concatenate(parts)) for white, parts in excerpts.items()}
    white = max(excerpts, key=lambda white: len(excerpts[white]))
    low, high = bounds[white]
    if is_within((low, high), white) and not 0 < high - low <= _SMALL_PART * white:
        return None
    low, high = min(pair[0] for pair in bounds.values()), max(pair[1] for pair in bounds.values())
    if any(0 < top - bottom < _LEAST_SHARE * (high - low) for bottom, top in bounds.values()):
        ranges = " and ".join(f"{names[white]} ({_text(pair, ' to ')})" for white, pair in bounds.items())
        raise InputError(f"No one window suits pictures like {ranges}: convert them apart, or give --window.")
    if low == high:
        return min(low, 0.0), max(high, 0.0)
    rounded = float(f"{low:.7g}"), float(f"{high:.7g}")  # so that what is printed can be given as the flag
    return rounded if high - low > 1e-4 * abs(high) else (low, high)


def _excerpts(source: Source, count: int) -> tuple[dict[float, list[np.ndarray]], dict[float, str]]:
    """Return values of some deep pictures from all over the collection, and one's name, by their value for white."""
    excerpts: dict[float, list[np.ndarray]] = defaultdict(list)
    names: dict[float, str] = {}
    budget = _SAMPLE_BUDGET
    chosen = np.random.RandomState(0).permutation(count)[:_MOST_PICTURES].tolist()
    for index in tqdm(chosen, "Choosing a window", unit="", delay=1, leave=False, disable=None):
        name = source.name(index)
        with contextlib.suppress(pictures.Unreadable), pictures.reading(name), source.open(index) as picture:
            if isinstance(picture, Deep) and picture.takes_window:
                samples = picture.samples()
                budget -= samples.colour.size
                values = samples.excerpt()
                if values.any() and (values != samples.white).any():  # a blank or a saturated frame tells nothing
                    excerpts[samples.white].append(values)
                    names.setdefault(samples.white, name)
            elif source.uniform:
                break
        if budget <= 0:
            break
    return excerpts, names


def announce(source: Source, applied: Window | None, given: Window | None) -> Window | None:
    """Say what becomes of deep samples. Return the window in effect, which a converted data set has from before."""
    if applied:
        origin = "as given" if given else "chosen from the pictures"
        log.info(f"Deep samples run from black to white through --window={_text(applied, ',')}, {origin}.")
        return applied
    stored = source.stored_window()
    if given and given != stored:
        log.warning(f"--window={_text(given, ',')} has no effect: the pictures of {source.location} have 8 bits.")
    return stored


def _text(window: Window, separator: str) -> str:
    return separator.join(repr(float(value)).removesuffix(".0") for value in window)
