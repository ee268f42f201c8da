"""calc_metrics.py --self-check: a published network must get its published FID on this machine."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from ..config.metrics import FULL_SAMPLES
from ..errors import InputError
from ..storage.downloads import admit
from ..storage.files import sha256_of
from . import detectors
from .of_snapshot import Machine, measure, plan_measurement
from .request import weights_file

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Published:
    network: str
    data: str
    pictures: int
    samples: int
    fid: float
    tolerance: float


# Karras et al. (2020), unconditional CIFAR-10. The tolerance is ours: other latents give a slightly different FID.
PUBLISHED = Published(
    network="https://nvlabs-fi-cdn.nvidia.com/stylegan2-ada-pytorch/pretrained/paper-fig11b-cifar10/"
    "cifar10u-cifar-ada-best-fid.pkl",
    data="cifar10",
    pictures=50_000,
    samples=FULL_SAMPLES,
    fid=2.92,
    tolerance=0.2,
)


def check_fid(network: str | None, data: str | None, weights: Mapping[str, str], machine: Machine) -> None:
    """Raise InputError unless the check passes. `network`, `data` and `weights` are copies of the downloads."""
    device = machine.first_device
    inception = weights_file("inception", weights)
    if sha256_of(inception) != detectors.INCEPTION_2015_SHA256:
        raise InputError(f"The self-check needs the 2015 Inception file, and {inception} is another.")
    network, data = admit(network or PUBLISHED.network), data or PUBLISHED.data
    measurement = plan_measurement(network, ["fid50k_full"], weights, device, PUBLISHED.samples, data)
    if (count := measurement.reals.dataset.info.count) != PUBLISHED.pictures:
        raise InputError(
            f"The self-check needs CIFAR-10's {PUBLISHED.pictures:,} training pictures, and {data} has {count:,}."
        )
    if measurement.network.config.c_dim:
        raise InputError(f"The self-check needs NVIDIA's unconditional network, and {network} takes labels.")
    (fid,) = measure(measurement, machine).values()
    passed = abs(fid - PUBLISHED.fid) <= PUBLISHED.tolerance
    finding = (
        f"the FID is {fid:.2f}, which is {'within' if passed else 'not within'} {PUBLISHED.tolerance:g} "
        f"of the StyleGAN2-ADA paper's {PUBLISHED.fid:.2f}"
    )
    if not passed:
        raise InputError(
            f"The self-check FAILED: {finding}. If it passes with --ops=reference --fp32=1, the fault is in the "
            "kernels or in float16; if not, FIDs from here cannot be set beside published ones."
        )
    log.info(f"The self-check PASSED: {finding}.")
