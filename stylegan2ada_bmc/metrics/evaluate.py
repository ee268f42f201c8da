"""Computes a metric for a generator or its pictures, and records it in upstream's format."""

import json
import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.dataset import Dataset
from ..ops import pixels
from ..runtime.console import format_duration
from ..runtime.devices import without_tf32
from ..runtime.processes import Processes
from ..storage.records import append_record
from . import formulas
from .features import Features
from .labels import LabelPool
from .request import Request

log = logging.getLogger(__name__)

_KID_SUBSETS, _KID_SUBSET_SIZE = 100, 1000
_PATH_STEP = 1e-4

Scores = dict[str, float]  # by the suffix of the result's name


def _frechet(features: Features, G: Any, items: np.ndarray, scratch: Path) -> Scores:
    return {"": formulas.frechet_distance(features.real_moments(items), features.moments(features.fakes(G)))}


def _kernel(features: Features, G: Any, items: np.ndarray, scratch: Path) -> Scores:
    samples, rng = features.request.samples, np.random.default_rng(0)
    size = min(len(items), samples, _KID_SUBSET_SIZE)
    subsets = [
        [np.sort(rng.choice(count, size, replace=False)) for count in (len(items), samples)]
        for _ in range(_KID_SUBSETS)
    ]
    used = np.unique([of_reals for of_reals, _ in subsets])  # of a million reals, a tenth at most
    real = features.real_rows(items[used], np.float32)
    fake = features.to_file(features.fakes(G), scratch, samples, np.float32)

    def one(subset: int) -> float:
        return formulas.squared_mmd(real[used.searchsorted(subsets[subset][0])], fake[subsets[subset][1]])

    return {"": float(np.mean(list(features.processes.spread(one, range(_KID_SUBSETS)))))}


def _precision_recall(features: Features, G: Any, items: np.ndarray, scratch: Path) -> Scores:
    real = features.real_rows(items, np.float16)
    fake = features.to_file(features.fakes(G), scratch, features.request.samples, np.float16)
    where = features.device, features.processes.spread
    return {"_precision": formulas.coverage(real, fake, *where), "_recall": formulas.coverage(fake, real, *where)}


def _inception_score(features: Features, G: Any, items: np.ndarray, scratch: Path) -> Scores:
    probabilities = features.to_file(features.fakes(G), scratch, features.request.samples, np.float32)
    return dict(zip(("_mean", "_std"), formulas.inception_score(probabilities), strict=True))


def path_length_view(images: Tensor, crop: bool) -> Tensor:
    """Return what LPIPS is shown. The reduction is the whole picture's to 256 pixels, so a crop comes to 128."""
    images, side = pixels.on_white(images), min(images.shape[2:])
    if crop and side >= 8:
        down, across = images.shape[2] // 8, images.shape[3] // 8
        images = images[:, :, 3 * down : 7 * down, 2 * across : 6 * across]
    return F.avg_pool2d(images, max(1, side // 256))


def _path_length(features: Features, G: Any, items: np.ndarray, scratch: Path) -> Scores:
    metric = features.request.metric

    def compute(number: int, size: int) -> Tensor:
        rng, start, labels = features.draws(number, size, G.z_dim)
        end = start.new_tensor(rng.standard_normal(start.shape))
        t = start.new_tensor(rng.random((size, 1)) * metric.whole_path)

        def embedding(t: Tensor) -> Tensor:
            if metric.space == "z":
                ws = G.mapping(formulas.slerp(start, end, t) * G.z_dim**0.5, labels)
            else:
                ws = G.mapping(start, labels).lerp(G.mapping(end, labels), t[:, :, None])
            images = G.synthesis(ws, force_fp32=True, rng=features.noise_stream(number))
            return features.detector(path_length_view(images, metric.crop))

        return (embedding(t + _PATH_STEP) - embedding(t)).square().sum(1) / _PATH_STEP**2

    lengths: list[np.ndarray] = []
    features.batch = max(2, features.batch // 8)  # an embedding is 32 MB at 256 pixels
    features.stream("paths", features.request.samples, compute)(lengths.append)
    return {"": formulas.trimmed_mean(np.concatenate(lengths))}


_FORMULAS: dict[str, Callable[[Features, Any, np.ndarray, Path], Scores]] = {
    "frechet": _frechet,
    "kernel": _kernel,
    "precision_recall": _precision_recall,
    "inception_score": _inception_score,
    "path_length": _path_length,
}


def _real_items(request: Request, dataset: Dataset) -> np.ndarray:
    if request.metric.formula in ("inception_score", "path_length"):
        return np.arange(0)
    count = min(len(dataset), request.max_reals or len(dataset))
    # Upstream takes the first. Our own metrics take a spread, since pictures are often sorted by class.
    return np.arange(count) * len(dataset) // count if request.name.startswith("fd_") else np.arange(count)


@torch.no_grad()
def evaluate(
    request: Request,
    G: Any,
    dataset: Dataset,
    processes: Processes,
    workers: int = 0,
    progress: bool = True,
    labels: LabelPool | None = None,
) -> dict[str, Any]:
    """Return the metric's record. Every process calls this, and all get the same record or the same Failure.

    `G` is a generator, or a Dataset of the pictures to score.
    """
    started = time.monotonic()
    dataset = dataset.whole(mirror=dataset.mirror and request.metric.as_many_reals)
    items, features = _real_items(request, dataset), Features(request, dataset, processes, workers, progress, labels)
    fingerprint = processes.locally(dataset.fingerprint)
    with without_tf32(), tempfile.TemporaryDirectory() as folder:
        scores = _FORMULAS[request.metric.formula](features, G, items, Path(folder, "features"))
    seconds = time.monotonic() - started
    return {
        "results": {request.name + suffix: score for suffix, score in scores.items()},
        "metric": request.name,
        "total_time": seconds,
        "total_time_str": format_duration(seconds),
        "num_gpus": processes.count,
        "num_samples": request.samples,
        "num_reals": len(items),
        "data_sha256": fingerprint,
        "weights_sha256": request.weights_sha256,
    }


def report(record: dict[str, Any], run_dir: Path | None, snapshot: str | None, kimg: float | None = None) -> None:
    """Print the record, and add it to the run's metric-<name>.jsonl."""
    scored_by = record.get("scored_by", "calc_metrics")
    line = json.dumps(
        {**record, "scored_by": scored_by, "snapshot_pkl": snapshot, "kimg": kimg, "timestamp": time.time()}
    )
    log.info(line)
    if run_dir is not None:
        append_record(run_dir / f"metric-{record['metric']}.jsonl", line)
