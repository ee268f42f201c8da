"""The controllers that a run's settings ask for, and the memory that they may take."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..controllers import BrownianMotion, Controller, Derivative, NegativeFeedback, NegativeMomentum
from ..data.dataset import DatasetInfo
from ..devices import total_memory
from ..errors import InputError
from ..processes import Processes
from .settings import Settings
from .streams import stream_seed

PAPER_BUFFER_BATCHES = 100
DEFAULT_BUFFER_BYTES = 4 * 2**30  # per process


def buffer_bytes(settings: Settings, info: DatasetInfo, batches: int) -> int:
    """What NF's two buffers take in each process."""
    return NegativeFeedback.compact_bytes(batches * settings.batch_per_process, info.image_shape, info.label_dim)


def with_buffer_size(settings: Settings, info: DatasetInfo, device: torch.device) -> Settings:
    """By default the paper's 100 batches, or as many as fit in 4 GiB. Never over half the device's memory."""
    if settings.nf_lambda == 0:
        return settings
    per_batch = buffer_bytes(settings, info, 1)
    room = total_memory(device) // 2 // (1 if device.type == "cuda" else settings.gpus)
    fitting = min(PAPER_BUFFER_BATCHES, min(DEFAULT_BUFFER_BYTES, room) // per_batch)
    batches = settings.nf_buffer or max(1, fitting)
    if batches * per_batch > room:
        raise InputError(
            f"--nf-buffer={batches} needs {batches * per_batch / 2**30:.1f} GiB in each process, "
            f"but half the memory of {device} holds only {room // per_batch} batches."
        )
    return replace(settings, nf_buffer=batches)


def create_controllers(
    settings: Settings,
    shape: Sequence[int],
    label_dim: int,
    D_weights: Iterable[Tensor],
    processes: Processes,
    compact: bool = True,
) -> list[Controller]:
    """`shape` is one sample's. A controller whose gains are zero is left out, so it cannot change a bit."""
    controllers: list[Controller] = []
    if settings.uses_momentum:
        controllers.append(NegativeMomentum(settings.negative_momentum, settings.weight_decay, D_weights))
    if settings.uses_bmc:
        gains, seed = (settings.bmc_rho1, settings.bmc_rho2), stream_seed(settings.seed, "bmc")
        controllers.append(BrownianMotion(*gains, settings.bmc_form, seed, processes.average, settings.bmc_limit))
    if settings.nf_buffer:
        capacity = settings.nf_buffer * settings.batch_per_process
        seed = stream_seed(settings.seed, "nf", processes.rank)
        with processes.device:  # the buffers may be too large to pass through the host
            controllers.append(NegativeFeedback(settings.nf_lambda, capacity, shape, label_dim, compact, seed))
    if settings.pd_gain:
        controllers.append(Derivative(settings.pd_gain))
    return [controller.to(processes.device) for controller in controllers]


def describe_controllers(s: Settings) -> list[str]:
    reach = f" for logits within {s.bmc_limit:g}" if s.bmc_limit else " with no limit" * (s.bmc_form == "paper")
    described = {
        f"BMC in the {s.bmc_form} form{reach}, rho1 {s.bmc_rho1:g}, rho2 {s.bmc_rho2:g}": s.uses_bmc,
        f"PD, d {s.pd_gain:g}": s.pd_gain,
        f"momentum {-s.negative_momentum + 0.0:g}, weight decay {s.weight_decay:g}": s.uses_momentum,
        f"NF, lambda {s.nf_lambda:g}": s.nf_lambda,
    }
    return [text for text, is_on in described.items() if is_on]
