"""Checks a source's pictures before training, and remembers the outcome for a large one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np
from tqdm import tqdm

from ..config.shape import Size
from ..errors import InputError
from . import memos, pictures
from .fit import SameSize
from .formats.picture import Picture
from .samples import Window
from .skipped import Skipped
from .source import Source
from .window import choose

# Pictures are decoded before training until this many pixels have been; after that, only their headers.
# As many again may be decoded to see whether an alpha channel is in use.
_DECODE_BUDGET = 2**28
# A change to how any picture is read needs a new version, here and for the metrics' cached features.
_MEMO_VERSION = 4


@dataclass
class Findings:
    skipped: list[int] = field(default_factory=list)
    size: tuple[int, int] = (0, 0)
    is_grey: bool = True
    is_deep: bool = False  # whether any picture is
    window: Window | None = None
    transparent: str | None = None  # the name of a picture that is


def survey(source: Source, size: Size | None, window: Window | None, skipped: Skipped) -> Findings:
    """`size` and `window` are those that the user gave, if any."""
    memo = None if source.uniform else memos.path_for("surveys", source, _MEMO_VERSION, size, window)
    if answer := memos.recall(memo):
        known = Findings(**answer)
        known.window = known.window and (known.window[0], known.window[1])  # JSON has made it a list
        # The skipped ones get another try, since their fault may have been the disk's.
        one_good = int(np.delete(np.arange(len(source)), known.skipped)[0])
        found = _Scan(source, size, window, known).examine([one_good, *known.skipped], skipped)
    else:
        found = _Scan(source, size, window, Findings()).examine(range(len(source)), skipped)
        memos.remember(memo, asdict(found))
    skipped.stop_if_too_many()
    return found


class _Scan:
    def __init__(self, source: Source, size: Size | None, window: Window | None, found: Findings) -> None:
        self.source = source
        self.given_size = size
        self.given_window = window
        self.found = found
        self.sizes = SameSize()
        self.budget = _DECODE_BUDGET

    def examine(self, indices: Sequence[int], skipped: Skipped) -> Findings:
        for index in tqdm(indices, "Checking pictures", unit="", delay=1, leave=False, disable=None):
            try:
                picture = self._look_at(index)
            except pictures.Unreadable as reason:
                skipped.add(index, self.source.name(index), str(reason))
                continue
            if self.source.uniform and not self._seeks_transparency_in(picture):
                break
        skipped.report()
        if not self.sizes.size:
            raise InputError(f"None of the pictures in {self.source.location} can be read.")
        return replace(self.found, skipped=list(skipped.reasons), size=self.sizes.size)

    def _look_at(self, index: int) -> Picture:
        name = self.source.name(index)
        with pictures.reading(name), self.source.open(index) as picture:
            if self.found.is_deep or not picture.takes_window:
                self._note(name, picture)
                return picture
        # The picture is closed for this, since a zip has one open at a time.
        self.found.is_deep = True
        self.found.window = self.given_window or choose(self.source, len(self.source))
        return self._look_at(index)

    def _note(self, name: str, picture: Picture) -> None:
        size = self.given_size or picture.size()
        # A PNG's header need not tell that it is turned, so no picture is refused on its header's word.
        if self.budget > 0 or size != self.sizes.size or self._seeks_transparency_in(picture):
            image = pictures.as_shown(picture, keep_alpha=True, window=self.found.window)
            self.budget -= image.width * image.height
            size = self.given_size or Size(*image.size)
            if image.mode == "RGBA" and not self.found.transparent:
                self.found.transparent = name
        self.sizes.check(name, size)
        self.found.is_grey &= picture.is_grey

    def _seeks_transparency_in(self, picture: Picture) -> bool:
        return picture.may_be_transparent and not self.found.transparent and self.budget > -_DECODE_BUDGET
