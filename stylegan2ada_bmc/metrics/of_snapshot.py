"""calc_metrics.py: the metrics of a stored network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from .. import ops
from ..data.catalogue import open_source
from ..data.dataset import Dataset
from ..devices import choose_device
from ..errors import InputError
from ..launchers import run_in_processes
from ..models import Arithmetic
from ..processes import Failure, Processes
from ..snapshots import StoredNetwork, load_snapshot
from .evaluate import evaluate, report
from .request import Request, make_request


def dataset_for(G: Any, data: str, mirror: bool, resize: bool = False) -> Dataset:
    """`G` is a generator or its configuration."""
    resolution = G.img_resolution
    dataset = Dataset(open_source(data), G.c_dim > 0, mirror=mirror, resolution=resolution if resize else None)
    wanted = (resolution, G.img_channels, G.c_dim)
    found = (dataset.info.resolution, dataset.info.channels, dataset.info.label_dim)
    if found != wanted:
        raise InputError(
            f"The network's resolution, channels and classes are {wanted}, but those of {data} are {found}."
        )
    return dataset


def measure_snapshot(
    network: str,
    metrics: Sequence[str],
    metric_weights: Mapping[str, str],
    metric_samples: int | None = None,
    data: str | None = None,
    mirror: bool | None = None,
    gpus: int = 1,
    device: str = "auto",
    backend: str = "auto",
    fp32: bool = False,
    verbose: bool = True,
) -> None:
    where, snapshot = choose_device(device, gpus), load_snapshot(network)
    stored, trained_on = snapshot.networks["G_ema"], snapshot.options.get("training_set_kwargs", {})
    if not (data := data or trained_on.get("path")):
        raise InputError(f"{network} does not say what it was trained on: give --data.")
    resize = bool(snapshot.options.get("settings", {}).get("resolution"))
    dataset = dataset_for(stored.config, data, trained_on.get("xflip", False) if mirror is None else mirror, resize)
    requests = [make_request(name, metric_samples, metric_weights, where, dataset.info.count) for name in metrics]
    path = Path(network).expanduser().resolve()
    run_dir = path.parent if (path.parent / "training_options.json").is_file() and path.is_file() else None
    kimg = None if snapshot.images_seen is None else snapshot.images_seen / 1000
    place = (run_dir, path.name if run_dir else network, kimg)
    run_in_processes(_measure, (stored, dataset, requests, backend, fp32, verbose, place), where, gpus)


def _measure(
    processes: Processes,
    stored: StoredNetwork,
    dataset: Dataset,
    requests: Sequence[Request],
    backend: str,
    fp32: bool,
    verbose: bool,
    place: tuple[Path | None, str, float | None],
) -> None:
    ops.set_backend(backend)
    G = stored.build(Arithmetic(half=torch.float32 if fp32 else None)).to(processes.device)
    for request in requests:
        try:
            record = evaluate(request, G, dataset, processes, 3 if processes.device.type == "cuda" else 0, verbose)
        except Failure as failure:
            raise InputError(f"{request.name} could not be computed: {failure}.") from failure
        if processes.is_main:
            report(record, *place)
