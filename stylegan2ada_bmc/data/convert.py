"""Writes any source as a data set in NVIDIA's layout: uncompressed PNGs and a dataset.json."""

import contextlib
import io
import logging
import multiprocessing
import signal
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..config.shape import COLOURS, Size
from ..errors import InputError
from . import destination, label_file, pictures, transparency
from .fit import Fit, SameSize, channels_for, mode_of
from .samples import Window
from .skipped import Skipped
from .source import Labels, Source
from .window import announce, choose

log = logging.getLogger(__name__)

_PIXELS_PER_TASK = 2**17


class _Converted(NamedTuple):
    png: bytes = b""  # empty if the picture is left out
    size: Size = Size(0, 0)
    damage: str = ""
    lost_transparency: bool = False
    distorted: bool = False


@dataclass(frozen=True)
class _Job:
    source: Source
    fit: Fit
    channels: int
    window: Window | None

    def convert(self, index: int) -> _Converted:
        try:
            whole = self.source.read(index, keep_alpha=True, window=self.window)
        except pictures.Unreadable as reason:
            return _Converted(damage=str(reason))
        alpha = self.channels == 4
        lost_transparency = whole.mode == "RGBA" and not alpha
        image = self.fit.apply(transparency.flattened(whole) if lost_transparency else whole, alpha)
        if image is None:
            return _Converted()
        image.info = {}  # the profile has been applied, and the rest is nobody's business
        buffer = io.BytesIO()
        image.convert(mode_of(self.channels)).save(buffer, "PNG", compress_level=0)
        return _Converted(buffer.getvalue(), Size(*image.size), "", lost_transparency, self.fit.distorts(whole))


class _Tally:
    """What became of the pictures."""

    def __init__(self, source: Source, count: int, skip_unreadable: bool) -> None:
        self.source = source
        self.kept = np.zeros(count, bool)
        self.sizes = SameSize()
        self.skipped = Skipped(source.location, count, skip_unreadable)
        self.too_small = 0
        self.distorted = 0
        self.transparent: str | None = None

    def add(self, index: int, result: _Converted) -> None:
        name = self.source.name(index)
        if result.png:
            self.sizes.check(name, result.size)
            self.kept[index] = True
            self.distorted += result.distorted
            if result.lost_transparency and not self.transparent:
                self.transparent = name
        elif result.damage:
            self.skipped.add(index, name, result.damage)
        else:
            self.too_small += 1

    def conclude(self) -> None:
        if self.too_small:
            log.warning(f"Left out {self.too_small} picture(s) too small for --transform=center-crop-wide.")
        self.skipped.report()
        if not self.kept.any():
            raise InputError(f"None of the pictures in {self.source.location} can be used.")
        self.skipped.stop_if_too_many()
        if self.distorted:
            log.warning(f"Stretched {self.distorted:,} picture(s): --fit=crop and --fit=pad keep their proportions.")
        if self.transparent:
            log.info(transparency.note(self.transparent))


def convert(
    source: Source,
    dest: Path,
    fit: Fit,
    max_images: int | None = None,
    from_folders: bool = False,
    workers: int = 1,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    alpha: bool = False,
    window: Window | None = None,
) -> None:
    """If anything fails, the destination stays as it was."""
    origin = Path(source.location)
    destination.check(dest, origin, overwrite)
    labels = source.folder_labels() if from_folders else source.stored_labels()
    if from_folders and labels is None:
        raise InputError(f"--labels=folders needs a folder per class, and {source.location} has none.")
    count = min(len(source), max_images or len(source))
    if fit.method == "wide" and source.is_lsun:
        fit = replace(fit, method="lsun-wide")
    applied = _window_to_apply(source, count, window)
    recorded = announce(source, applied, window)
    is_grey = not alpha and not _has_colour(source, fit, count, applied)
    job = _Job(source, fit, channels_for(is_grey, alpha), applied)
    if labels is not None:
        _refuse_unlabelled(job, labels, count)
    tally = _Tally(source, count, skip_unreadable)
    with (
        destination.writing(dest, origin, overwrite) as write,
        contextlib.closing(_convert_all(job, count, workers)) as results,
    ):
        for index, result in enumerate(tqdm(results, total=count, unit=" pictures", leave=False, disable=None)):
            tally.add(index, result)
            if result.png:
                write(_stored_name(index), result.png)
        tally.conclude()
        indices = np.flatnonzero(tally.kept)
        write(label_file.NAME, _label_text(source, labels, indices, recorded))
    kind = f"{COLOURS[job.channels]}{'' if labels is None else ', labelled'}"
    log.info(f"Wrote {len(indices)} pictures ({tally.sizes.size}, {kind}) to {dest}")
    if labels is None and source.has_class_folders():
        log.info(f"The folders in {source.location} are not used as classes: give --labels=folders to keep them.")
    elif from_folders and source.has_stored_labels():
        log.info(
            f"The labels in the dataset.json of {source.location} are not used: give --labels=stored to keep them."
        )


def _window_to_apply(source: Source, count: int, given: Window | None) -> Window | None:
    if source.decoded:
        return None
    if given is None:
        return choose(source, count)
    return given if any(_is_deep(source, index) for index in range(1 if source.uniform else count)) else None


def _is_deep(source: Source, index: int) -> bool:
    try:
        with pictures.reading(source.name(index)), source.open(index) as picture:
            return picture.takes_window
    except pictures.Unreadable:
        return False


def _has_colour(source: Source, fit: Fit, count: int, window: Window | None) -> bool:
    for index in tqdm(range(count), "Looking for colour", unit="", delay=1, leave=False, disable=None):
        with (
            contextlib.suppress(pictures.Unreadable),
            pictures.reading(source.name(index)),
            source.open(index) as picture,
        ):
            if not picture.is_grey and fit.apply(pictures.as_shown(picture, window=window)):
                return True
            if source.uniform:
                break
    return False


def _refuse_unlabelled(job: _Job, labels: Labels, count: int) -> None:
    """Before the work, not after it. A picture that will be left out needs no label."""
    for index in np.flatnonzero(labels.missing()[:count]):
        if job.convert(int(index)).png:
            job.source.labels_of(labels, np.array([index]))


def _stored_name(index: int) -> str:
    return f"{index // 1000:05d}/img{index:08d}.png"


def _label_text(source: Source, labels: Labels | None, indices: np.ndarray, window: Window | None) -> bytearray:
    if labels is None:
        return label_file.text_of(None, window=window)
    values = source.labels_of(labels, indices)
    entries = ((_stored_name(index), value.tolist()) for index, value in zip(indices, values, strict=True))
    return label_file.text_of(entries, labels.names_up_to(values), window)


_worker_job: _Job


def _start_worker(job: _Job) -> None:
    global _worker_job
    _worker_job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent cleans up


def _convert_some(indices: range) -> list[_Converted]:
    return [_worker_job.convert(index) for index in indices]


def _convert_all(job: _Job, count: int, workers: int) -> Generator[_Converted, None, None]:
    """In order, with a bounded number of results waiting."""
    first = job.convert(0)
    yield first
    if workers <= 1 or job.source.decoded:
        yield from map(job.convert, range(1, count))
        return
    pixels = (job.fit.output_size or first.size).pixels or 2**20
    per_task = max(1, min(_PIXELS_PER_TASK // pixels, count // (4 * workers)))
    waiting: deque[Future[list[_Converted]]] = deque()
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (job,)) as pool:
        for start in range(1, count, per_task):
            waiting.append(pool.submit(_convert_some, range(start, min(start + per_task, count))))
            if len(waiting) > 2 * workers:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
