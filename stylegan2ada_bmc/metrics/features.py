"""Streams features of real and generated images, the work split over the processes.

Batches are cut, and their random draws seeded, by their number alone. So every snapshot is measured on the
same latents, however many processes there are, and nothing is taken from training's random streams.
"""

import contextlib
import functools
import hashlib
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..data.dataset import Dataset
from ..data.loader import load_batches
from ..ops import pixels
from ..runtime.processes import Processes
from ..runtime.signals import stop_requested
from ..storage.files import cache_dir
from . import feature_files
from .detectors import load_detector
from .formulas import Moments
from .labels import LabelPool
from .request import Request

_CACHE_VERSION = 3  # a change to how any picture is read needs a new one

# Feeds every batch of rows, in order, to the function that it is given.
Stream = Callable[[Callable[[np.ndarray], object]], None]


class Features:
    def __init__(
        self,
        request: Request,
        dataset: Dataset,
        processes: Processes,
        workers: int,
        progress: bool,
        labels: LabelPool | None = None,
    ) -> None:
        self.labels = dataset if labels is None else labels
        self.request, self.dataset, self.processes, self.workers = request, dataset, processes, workers
        self.device, self.progress = processes.device, progress
        self.batch = max(4, min(64, 2**22 // dataset.info.size.pixels))
        load = functools.partial(load_detector, request.metric.detector, request.weights)
        self.detector = processes.locally(lambda: request.loaded_detector.take(load).to(self.device))

    def stream(self, title: str, count: int, compute: Callable[[int, int], Tensor]) -> Stream:
        """`compute` gets a batch's number and size."""

        def one(start: int) -> np.ndarray:
            if stop_requested():
                raise InterruptedError("the job was told to stop")
            rows = compute(start // self.batch, min(self.batch, count - start)).float().cpu().numpy()
            if not np.isfinite(rows).all():
                raise ArithmeticError(f"the {title} gave features that are not finite")
            return rows

        def run(consume: Callable[[np.ndarray], object]) -> None:
            hidden = None if self.processes.is_main and self.progress else True
            with tqdm(desc=f"{self.request.name}: {title}", total=count, unit="", leave=False, disable=hidden) as bar:
                for rows in self.processes.spread(one, range(0, count, self.batch)):
                    self.processes.locally(functools.partial(consume, rows))
                    bar.update(len(rows))

        return run

    def draws(self, number: int, size: int, z_dim: int) -> tuple[np.random.Generator, Tensor, Tensor]:
        """Return a batch's own random stream, latents, and labels drawn at random."""
        rng = np.random.default_rng(number)
        z = rng.standard_normal((size, z_dim), np.float32)
        labels = self.labels.label_rows(rng.integers(len(self.labels), size=size))
        return rng, torch.from_numpy(z).to(self.device), torch.from_numpy(labels).to(self.device)

    def noise_stream(self, number: int) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(number)

    def detect(self, images: Tensor) -> Tensor:
        return self.detector(pixels.on_white(images).expand(-1, 3, -1, -1).contiguous())

    def fakes(self, G: Any) -> Stream:
        """Return the features of a generator's samples, or of a data set's pictures in their place."""
        if isinstance(G, Dataset):
            # Shuffled: folders are often sorted by class, and the Inception Score cuts its samples into parts.
            items = np.random.default_rng(0).permutation(len(G))[: self.request.samples]
            return self._pictures("samples", G, items)

        def compute(number: int, size: int) -> Tensor:
            _, z, labels = self.draws(number, size, G.z_dim)
            images = G(z, labels, rng=self.noise_stream(number))
            if not images.isfinite().all():
                raise ArithmeticError("the generator's images are not finite")
            return self.detect(pixels.quantise(images))

        return self.stream("samples", self.request.samples, compute)

    def reals(self, items: np.ndarray) -> Stream:
        return self._pictures("reals", self.dataset, items)

    def _pictures(self, title: str, dataset: Dataset, items: np.ndarray) -> Stream:
        def run(consume: Callable[[np.ndarray], object]) -> None:
            starts = range(0, len(items), self.batch)[self.processes.rank :: self.processes.count]
            order = (items[start : start + self.batch] for start in starts)
            with contextlib.closing(load_batches(dataset, order, self.workers, self.device)) as batches:
                self.stream(title, len(items), lambda *_: self.detect(next(batches)[0]))(consume)

        return run

    def moments(self, stream: Stream) -> np.ndarray:
        moments = Moments(self.device if self.device.type == "cuda" else "cpu")
        stream(moments.add)
        return moments.result()

    def to_file(self, stream: Stream, path: Path, count: int, dtype: type) -> np.ndarray:
        """Return the rows as a memory map."""
        with contextlib.ExitStack() as stack:
            append = self.processes.locally(lambda: stack.enter_context(feature_files.writing(path)))
            stream(lambda rows: append(rows.astype(dtype).tobytes()))
            self.processes.locally(stack.close)
        return feature_files.map_rows(path, count, dtype)

    def _cache_entry(self, items: np.ndarray, content: str) -> tuple[Path, bool]:
        detector = self.request.metric.detector, self.request.weights_sha256
        key = hashlib.sha256(repr((_CACHE_VERSION, self.dataset.fingerprint(), detector, content)).encode())
        key.update(items.astype(np.int64).tobytes())
        path = cache_dir() / "features" / f"{detector[0]}-{content}-{key.hexdigest()[:32]}"
        return path, all(self.processes.gather(feature_files.is_whole(path)))

    def real_moments(self, items: np.ndarray) -> np.ndarray:
        path, is_cached = self._cache_entry(items, "moments")
        if is_cached:
            return np.load(path)
        moments = self.moments(self.reals(items))
        content = io.BytesIO()
        np.save(content, moments)
        with contextlib.suppress(OSError), feature_files.writing(path) as append:
            append(content.getvalue())  # a cache that cannot be written only costs time
        return moments

    def real_rows(self, items: np.ndarray, dtype: type) -> np.ndarray:
        path, is_cached = self._cache_entry(items, np.dtype(dtype).name)
        if is_cached:
            return feature_files.map_rows(path, len(items), dtype)
        return self.to_file(self.reals(items), path, len(items), dtype)
