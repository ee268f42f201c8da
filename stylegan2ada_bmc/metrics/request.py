"""A metric as it was asked for: its sample count, its weights, and the name that it has earned."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch

from ..config.metrics import CPU_SAMPLES, FULL_SAMPLES, METRICS, TORCHVISION, Metric
from ..errors import InputError
from ..runtime.handover import Handover
from ..storage.downloads import Download
from ..storage.files import sha256_of
from . import detectors

log = logging.getLogger(__name__)

MIN_IMAGES = 4  # precision and recall look at the third neighbour


@dataclass(frozen=True)
class Request:
    name: str
    metric: Metric
    samples: int
    weights: Path
    weights_sha256: str
    loaded_detector: Handover[torch.nn.Module] = field(default_factory=Handover, compare=False, repr=False)

    @property
    def max_reals(self) -> int | None:
        if self.metric.as_many_reals:
            return self.samples
        return 4 * self.samples if self.metric.detector in ("dinov2", "resnet18") else self.metric.max_reals


def pending_download(name: str, files: Mapping[str, str]) -> Download | None:
    weights = detectors.DETECTORS[METRICS[name].detector].weights
    download = detectors.download_for(weights)
    return None if weights in files or download.is_cached() else download


def weights_file(detector: str, files: Mapping[str, str]) -> Path:
    """`files` has the user's own files, by the names of WEIGHT_NAMES. Any other is downloaded."""
    weights = detectors.DETECTORS[detector].weights
    return Path(files[weights]).expanduser() if weights in files else detectors.download_for(weights).fetch()


def default_samples(name: str, device: torch.device) -> int:
    return CPU_SAMPLES if name.startswith("fd_") and device.type != "cuda" else FULL_SAMPLES


def make_request(
    name: str, samples: int | None, files: Mapping[str, str], device: torch.device, images: int
) -> Request:
    """Raises InputError unless the metric can run. `images` is the size of the data set. No GPU is touched."""
    metric = METRICS[name]
    if images < MIN_IMAGES and metric.formula not in ("path_length", "inception_score"):
        raise InputError(f"{name} needs at least {MIN_IMAGES} real images.")
    path = weights_file(metric.detector, files)
    detector = detectors.load_detector(metric.detector, path)
    samples = samples or default_samples(name, device)
    sha256, earned = sha256_of(path), name
    if samples != FULL_SAMPLES:
        count = f"{samples // 1000}k" if samples % 1000 == 0 else f"{samples}n"
        earned = name.replace("50k", count)
    if metric.detector.startswith("inception") and sha256 != detectors.INCEPTION_2015_SHA256:
        earned = re.sub(r"^fid", "fd", earned) + "_other_weights"
        log.warning(f"{path} is not the 2015 Inception file, so {name} is reported as {earned}.")
    if detectors.DETECTORS[metric.detector].weights == "vgg16":
        earned += TORCHVISION
    return Request(earned, metric, samples, path, sha256, Handover(detector))
