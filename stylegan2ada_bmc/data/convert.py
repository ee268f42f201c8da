"""Writes any source as a data set in NVIDIA's layout: uncompressed PNGs and a dataset.json."""

import contextlib
import io
import logging
import multiprocessing
import signal
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..config.shape import Size
from ..errors import InputError
from . import destination, label_file, pictures
from .fit import Fit, SameSize
from .skipped import Skipped
from .source import Labels, Source

log = logging.getLogger(__name__)

_PIXELS_PER_TASK = 2**17


class _Converted(NamedTuple):
    png: bytes = b""  # empty if the picture is left out
    size: tuple[int, int] = (0, 0)
    damage: str = ""


@dataclass(frozen=True)
class _Job:
    source: Source
    fit: Fit
    mode: str

    def convert(self, index: int) -> _Converted:
        try:
            image = self.fit.apply(self.source.read(index))
        except pictures.Unreadable as reason:
            return _Converted(damage=str(reason))
        if image is None:
            return _Converted()
        image, buffer = image.convert(self.mode), io.BytesIO()
        image.info = {}  # the profile has been applied, and the rest is nobody's business
        image.save(buffer, "PNG", compress_level=0)
        return _Converted(buffer.getvalue(), image.size)


def convert(
    source: Source,
    dest: Path,
    fit: Fit,
    max_images: int | None = None,
    from_folders: bool = False,
    workers: int = 1,
    overwrite: bool = False,
    skip_unreadable: bool = False,
) -> None:
    """If anything fails, the destination stays as it was."""
    origin = Path(source.location)
    destination.check(dest, origin, overwrite)
    labels = source.folder_labels() if from_folders else source.stored_labels()
    if from_folders and labels is None:
        raise InputError(f"--labels=folders needs a folder per class, and {source.location} has none.")
    count = min(len(source), max_images or len(source))
    job = _Job(source, fit, "RGB" if _has_colour(source, fit, count) else "L")
    if labels is not None:
        _refuse_unlabelled(job, labels, count)
    kept, sizes, too_small = np.zeros(count, bool), SameSize(), 0
    skipped = Skipped(source.location, count, skip_unreadable)
    with (
        destination.writing(dest, origin, overwrite) as write,
        contextlib.closing(_convert_all(job, count, workers)) as results,
    ):
        for index, result in enumerate(tqdm(results, total=count, unit=" pictures", leave=False, disable=None)):
            if result.png:
                sizes.check(source.name(index), Size(*result.size))
                write(_stored_name(index), result.png)
                kept[index] = True
            elif result.damage:
                skipped.add(index, source.name(index), result.damage)
            else:
                too_small += 1
        if too_small:
            log.warning(f"Left out {too_small} picture(s) too small for --transform=center-crop-wide.")
        skipped.report()
        if not kept.any():
            raise InputError(f"None of the pictures in {source.location} can be used.")
        skipped.stop_if_too_many()
        indices = np.flatnonzero(kept)
        write(label_file.NAME, _label_text(source, labels, indices))
    kind = f"{'grey' if job.mode == 'L' else 'RGB'}{'' if labels is None else ', labelled'}"
    log.info(f"Wrote {len(indices)} pictures ({sizes.size}, {kind}) to {dest}")
    if labels is None and source.has_class_folders():
        log.info(f"The folders in {source.location} are not used as classes: give --labels=folders to keep them.")
    elif from_folders and source.has_stored_labels():
        log.info(
            f"The labels in the dataset.json of {source.location} are not used: give --labels=stored to keep them."
        )


def _has_colour(source: Source, fit: Fit, count: int) -> bool:
    for index in tqdm(range(count), "Looking for colour", unit="", delay=1, leave=False, disable=None):
        with (
            contextlib.suppress(pictures.Unreadable),
            pictures.reading(source.name(index)),
            source.open(index) as image,
        ):
            if not pictures.is_grey(image) and fit.apply(pictures.as_shown(image)):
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


def _label_text(source: Source, labels: Labels | None, indices: np.ndarray) -> bytes | bytearray:
    if labels is None:
        return label_file.text_of(None)
    values = source.labels_of(labels, indices)
    entries = ((_stored_name(index), value.tolist()) for index, value in zip(indices, values, strict=True))
    return label_file.text_of(entries, labels.names_up_to(values))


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
    per_task = max(1, min(_PIXELS_PER_TASK // ((job.fit.size or first.size)[0] or 1024) ** 2, count // (4 * workers)))
    waiting: deque[Future[list[_Converted]]] = deque()
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (job,)) as pool:
        for start in range(1, count, per_task):
            waiting.append(pool.submit(_convert_some, range(start, min(start + per_task, count))))
            if len(waiting) > 2 * workers:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
