"""Recognises what our commands, or NVIDIA's, wrote among a user's pictures."""

import logging
import re
from collections.abc import Callable

import numpy as np

from ..storage.records import OPTIONS_FILE
from . import names

log = logging.getLogger(__name__)

CONVERTED_NAME = re.compile(rb"\d{5}/img\d{8}\.png")
_RUN_MARKER = OPTIONS_FILE.encode()
_RUN_PICTURE = re.compile(rb"(reals|fakes_init|fakes\d{6,}(x\d{3})?|progress)\.png")
_SAMPLE = rb"(directions-)?(seed\d{4,}(-(class|vector)\d+)?|proj\d*)|nearest|(dirac|ring|poles)(-all)?"
_SAMPLE_MARKER = re.compile(rb"(%b|grid)\.png" % _SAMPLE)
# A user's files may well have the further names, so those count only beside one of the above.
_SAMPLE_PICTURE = re.compile(rb"(%b|grid|target|(proj)?\d+-(proj)?\d+)\.png" % _SAMPLE)
_FOLDERS_NAMED = 3


class OwnOutput:
    """Is shown every file of a collection, then picks out the output. Folders are b"" or end in a slash."""

    def __init__(self, label_file: bytes) -> None:
        self._label_file = label_file
        self._runs: set[bytes] = set()
        self._suspects: dict[bytes, re.Pattern[bytes]] = {}
        self._saw_samples = False
        self.folders: list[bytes] = []  # those below the top that are left out

    def notice(self, path: bytes) -> None:
        name = path.rpartition(b"/")[2]
        if name == _RUN_MARKER:
            self._runs.add(path.removesuffix(name))
        elif name == self._label_file:
            self._suspects[path.removesuffix(name)] = CONVERTED_NAME
        elif _SAMPLE_MARKER.fullmatch(name):
            self._suspects.setdefault(path.removesuffix(name), _SAMPLE_PICTURE)
            self._saw_samples = True

    def among(self, pictures: np.ndarray, is_marked: Callable[[int], bool]) -> np.ndarray:
        """Which of the sorted names are output. `is_marked` opens a picture, to see if it names us as its maker."""
        of_runs = np.zeros(len(pictures), bool)
        if b"" in self._runs:
            of_runs[:] = [_RUN_PICTURE.fullmatch(name) is not None for name in pictures]
        self.folders = sorted(self._runs - {b""})
        for folder in self.folders:
            of_runs[_span(pictures, folder)] = True
        output, others = of_runs.copy(), []
        # Inner folders come first, so that out/ is recognised with out/mixing/ in it.
        for folder in sorted(self._suspects.keys() - {b""}, reverse=True):
            span, pattern = _span(pictures, folder), self._suspects[folder]
            rest = zip(pictures[span], output[span], strict=True)
            if not output[span].all() and all(known or pattern.fullmatch(name, len(folder)) for name, known in rest):
                output[span] = True
                others.append(folder)
        strays = np.zeros(len(pictures), bool)
        if self._saw_samples:
            strays[:] = [_SAMPLE_PICTURE.fullmatch(name.rpartition(b"/")[2]) is not None for name in pictures]
        if (output | strays).all():  # samples or data sets with nothing beside them are what the user meant
            return of_runs
        for index in np.flatnonzero(strays & ~output):
            output[index] = is_marked(int(index))
        self.folders = sorted(self.folders + others)
        return output

    def report(self, count: int, location: str) -> None:
        shown = [names.to_text(folder) for folder in self.folders[:_FOLDERS_NAMED]]
        if len(self.folders) > _FOLDERS_NAMED:
            shown.append("...")
        where = f" ({', '.join(shown)})" if shown else ""
        log.info(f"Left out {count:,} picture(s) in {location} that are the output of runs or other commands{where}.")


def _span(pictures: np.ndarray, folder: bytes) -> slice:
    if len(folder) > pictures.itemsize:
        return slice(0)
    after = folder[:-1] + b"0"  # the character that follows the slash
    return slice(pictures.searchsorted(folder), pictures.searchsorted(after))
