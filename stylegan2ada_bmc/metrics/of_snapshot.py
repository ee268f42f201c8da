"""calc_metrics.py: the metrics of a stored network."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .. import ops
from ..data.dataset import Dataset
from ..errors import InputError
from ..models import Arithmetic
from ..runtime.devices import choose_device
from ..runtime.launchers import run_in_processes
from ..runtime.processes import Failure, Processes
from ..snapshots import StoredNetwork
from ..snapshots.locate import open_network
from ..snapshots.origin import run_directory_of, with_data_path
from ..storage.downloads import admit
from ..storage.records import Record, format_results
from .evaluate import evaluate, report
from .labels import LabelPool
from .reals import Reals, open_reals
from .request import Request, make_request


@dataclass(frozen=True)
class Measurement:
    """A network, its data and its metrics, all checked. They are on the CPU, and no GPU has been touched."""

    network: StoredNetwork
    reals: Reals
    requests: tuple[Request, ...]
    run_dir: Path | None
    snapshot_name: str
    kimg: float | None


@dataclass(frozen=True)
class Machine:
    device: str = "auto"
    gpus: int = 1
    ops: str = "auto"
    fp32: bool = False
    verbose: bool = True

    @property
    def first_device(self) -> torch.device:
        return choose_device(self.device, self.gpus)


def plan_measurement(
    network: str,
    metrics: Sequence[str],
    weights: Mapping[str, str],
    device: torch.device,
    samples: int | None = None,
    data: str | None = None,
    mirror: bool | None = None,
    skip_unreadable: bool = False,
) -> Measurement:
    network = admit(network)
    snapshot, _, file = open_network(network)
    file = file.resolve()
    options = with_data_path(snapshot, file).options
    if not (data := data or options.get("training_set_kwargs", {}).get("path")):
        raise InputError(f"{network} does not say where its data is, and no run directory does: give --data.")
    stored = snapshot.networks["G_ema"]
    reals = open_reals(stored.config, options, admit(data), mirror, skip_unreadable)
    requests = tuple(make_request(name, samples, weights, device, reals.dataset.info.count) for name in metrics)
    run_dir = run_directory_of(file)
    kimg = None if snapshot.images_seen is None else snapshot.images_seen / 1000
    return Measurement(stored, reals, requests, run_dir, file.name if run_dir else network, kimg)


def measure(measurement: Measurement, machine: Machine) -> dict[str, float]:
    """Report each metric as it is computed, and return all the results."""
    return run_in_processes(_measure, (measurement, machine), machine.first_device, machine.gpus)


def _measure(processes: Processes, measurement: Measurement, machine: Machine) -> dict[str, float]:
    ops.set_backend(machine.ops)
    G = measurement.network.build(Arithmetic(half=torch.float32 if machine.fp32 else None)).to(processes.device)
    reals = measurement.reals
    results: dict[str, float] = {}
    for request in measurement.requests:
        record = evaluate_or_refuse(request, G, reals.dataset, processes, machine, reals.labels)
        if departures := _departures(request, reals):
            record["unlike_run"] = departures
        if processes.is_main:
            report(record, measurement.run_dir, measurement.snapshot_name, measurement.kimg)
            tell_scores(record)
        results |= record["results"]
    return results


def evaluate_or_refuse(
    request: Request, G: Any, reals: Dataset, processes: Processes, machine: Machine, labels: LabelPool | None = None
) -> Record:
    workers = 3 if processes.device.type == "cuda" else 0
    try:
        return evaluate(request, G, reals, processes, workers, machine.verbose, labels)
    except Failure as failure:
        raise InputError(f"{request.name} could not be computed: {failure}.") from failure


def tell_scores(record: Record) -> None:
    """Print the scores for people, on standard error, since programs read the JSON on standard output."""
    counts = f"{record['num_samples']:,} samples"
    if record["num_reals"]:
        counts += f" against {record['num_reals']:,} real pictures"
    print(f"{format_results(record['results'])} ({counts})", file=sys.stderr, flush=True)


def _departures(request: Request, reals: Reals) -> list[str]:
    """Return what sets a score apart from the run's own, beyond the pictures, the weights and the sample count."""
    departures = []
    if reals.other_labels:
        departures.append("labels")
    if reals.other_mirror and request.metric.as_many_reals and request.samples > reals.dataset.info.count:
        departures.append("mirroring")
    return departures
