"""calc_metrics.py --images: the metrics of pictures that are already made."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from ..config.metrics import METRICS, MIN_SAMPLES
from ..config.shape import Size
from ..data.catalogue import open_source
from ..data.dataset import Dataset
from ..data.source import Source
from ..errors import InputError
from ..runtime.launchers import run_in_processes
from ..runtime.processes import Processes
from ..storage.downloads import admit
from .evaluate import report
from .of_snapshot import Machine, evaluate_or_refuse, tell_scores
from .request import Request, default_samples, make_request


@dataclass(frozen=True)
class PictureMeasurement:
    """Two sets of pictures and their metrics, all checked. No GPU has been touched."""

    images: Dataset
    reals: Dataset
    requests: tuple[Request, ...]


def plan_pictures(
    images: str,
    data: str | None,
    metrics: Sequence[str],
    weights: Mapping[str, str],
    device: torch.device,
    samples: int | None = None,
    resolution: Size | None = None,
    mirror: bool = False,
    skip_unreadable: bool = False,
) -> PictureMeasurement:
    _check_metrics(metrics, has_reals=data is not None)
    source = open_source(admit(images))
    _refuse_grids(source)
    scored = Dataset(source, resolution=resolution, skip_unreadable=skip_unreadable)
    count = scored.info.count
    if count < MIN_SAMPLES:
        raise InputError(f"A score needs at least {MIN_SAMPLES} pictures, and {images} has {count}.")
    if samples and samples > count:
        raise InputError(f"--metric-samples={samples} is more than the {count} pictures of {images}.")
    reals = scored
    if data is not None:
        reals = Dataset(open_source(admit(data)), mirror=mirror, resolution=resolution, skip_unreadable=skip_unreadable)
    sizes = scored.info.size, reals.info.size
    if sizes[0] != sizes[1]:
        raise InputError(
            f"The pictures of {images} are {sizes[0]} and those of {data} {sizes[1]}, which alone "
            f"would change the score: give --resolution={min(sizes, key=lambda size: size.pixels)} to resize both."
        )
    requests = tuple(
        make_request(name, samples or min(count, default_samples(name, device)), weights, device, reals.info.count)
        for name in metrics
    )
    return PictureMeasurement(scored, reals, requests)


def _check_metrics(metrics: Sequence[str], has_reals: bool) -> None:
    for name in metrics:
        formula = METRICS[name].formula
        if formula == "path_length":
            usable = ", ".join(other for other, metric in METRICS.items() if metric.formula != "path_length")
            raise InputError(
                f"{name} follows paths through a generator's latents, so it needs --network. "
                f"--images can be scored by {usable}."
            )
        if formula != "inception_score" and not has_reals:
            raise InputError(f"{name} sets --images against real pictures: give those as --data.")


def _refuse_grids(source: Source) -> None:
    """Refuse a grid from generate.py, which --resolution would shrink to be scored as one sample."""
    for index in range(len(source)):
        if re.fullmatch(r"(.*/)?grid\.png", source.name(index)):
            raise InputError(f"{source.name(index)} is taken for a grid of samples: move it out of {source.location}.")


def measure_pictures(measurement: PictureMeasurement, machine: Machine) -> dict[str, float]:
    """Report each metric as it is computed, and return all the results."""
    return run_in_processes(_measure, (measurement, machine), machine.first_device, machine.gpus)


def _measure(processes: Processes, measurement: PictureMeasurement, machine: Machine) -> dict[str, float]:
    results: dict[str, float] = {}
    for request in measurement.requests:
        record = evaluate_or_refuse(request, measurement.images, measurement.reals, processes, machine)
        if processes.is_main:
            report(record, run_dir=None, snapshot=None)
            tell_scores(record)
        results |= record["results"]
    return results
