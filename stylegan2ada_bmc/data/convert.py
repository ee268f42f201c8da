"""Writes any source as a data set in NVIDIA's layout: uncompressed PNGs and a dataset.json."""

import contextlib
import io
import json
import logging
import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..errors import InputError
from ..files import atomic_path
from . import pictures, zip_archive
from .fit import Fit, SameSize
from .picture_files import LABEL_FILE
from .source import Labels, Source

log = logging.getLogger(__name__)

Writer = Callable[[str, bytes | bytearray], object]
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
    source: Source, dest: Path, fit: Fit, max_images: int | None = None, from_folders: bool = False, workers: int = 1
) -> None:
    """If anything fails, the destination stays as it was."""
    _check_destination(source, dest)
    labels = source.labels(from_folders)
    if from_folders and labels is None:
        raise InputError(f"--labels=folders needs a folder per class, and {source.location} has none.")
    count = min(len(source), max_images or len(source))
    job = _Job(source, fit, "RGB" if _has_colour(source, fit, count) else "L")
    if labels is not None:
        _refuse_unlabelled(job, labels, count)
    kept, sizes, too_small = np.zeros(count, bool), SameSize("--transform=center-crop with --width and --height"), 0
    with _writer(dest) as write, contextlib.closing(_convert_all(job, count, workers)) as results:
        for index, result in enumerate(tqdm(results, total=count, unit=" pictures", leave=False, disable=None)):
            if result.png:
                sizes.check(source.name(index), result.size)
                write(_stored_name(index), result.png)
                kept[index] = True
            elif result.damage:
                log.warning(f"Skipped {source.name(index)}: {result.damage}")
            else:
                too_small += 1
        if too_small:
            log.warning(f"Left out {too_small} picture(s) too small for --transform=center-crop-wide.")
        if not kept.any():
            raise InputError(f"None of the pictures in {source.location} can be used.")
        indices = np.flatnonzero(kept)
        write(LABEL_FILE, _label_file(indices, None if labels is None else source.labels_of(labels, indices)))
    kind = f"{'grey' if job.mode == 'L' else 'RGB'}{'' if labels is None else ', labelled'}"
    log.info(f"Wrote {len(indices)} pictures ({sizes.side}x{sizes.side}, {kind}) to {dest}")


def _is_zip(dest: Path) -> bool:
    return dest.suffix.lower() == ".zip"


def _check_destination(source: Source, dest: Path) -> None:
    origin = Path(source.location)
    if origin.exists() and dest.exists() and dest.samefile(origin):
        raise InputError(f"--dest={dest} is the source itself.")
    if _is_zip(dest):
        if dest.is_dir():
            raise InputError(f"--dest={dest} is a folder, not an archive.")
    elif dest.exists() and (not dest.is_dir() or any(dest.iterdir())):
        raise InputError(f"--dest={dest} must end in .zip, or be a new or empty folder.")
    elif dest.resolve().is_relative_to(origin.resolve()):
        raise InputError(f"--dest={dest} lies inside the source, whose pictures it would double.")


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


def _label_file(indices: np.ndarray, values: np.ndarray | None) -> bytes | bytearray:
    if values is None:
        return b'{"labels": null}'
    text = bytearray(b'{"labels": [')
    for index, value in zip(indices, values, strict=True):
        text += f"{json.dumps([_stored_name(index), value.tolist()])}, ".encode()
    text[-2:] = b"]}"
    return text


@contextlib.contextmanager
def _writer(dest: Path) -> Iterator[Writer]:
    with atomic_path(dest.resolve()) as partial:
        if _is_zip(dest):
            with zip_archive.writing(partial) as add:
                yield add
            return

        def write(name: str, content: bytes | bytearray) -> None:
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_bytes(content)

        yield write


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
    per_task = max(1, min(_PIXELS_PER_TASK // (job.fit.width or first.size[0] or 1024) ** 2, count // (4 * workers)))
    waiting: deque[Future[list[_Converted]]] = deque()
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (job,)) as pool:
        for start in range(1, count, per_task):
            waiting.append(pool.submit(_convert_some, range(start, min(start + per_task, count))))
            if len(waiting) > 2 * workers:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
