"""Estimates the memory that each process will need, and so how many of its passes a GPU can take at once."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..config.joining import joinable
from ..engine.control import buffer_bytes
from ..models import Arithmetic, build_network, outline
from ..models.own import OwnConfig
from ..runtime.devices import half_precision, total_memory
from .networks import count_parameters
from .plan import Plan

_SAMPLES = 7  # no layer is this wide, so a tensor of this length holds samples
_FOR_A_PENALTY = 2.0  # differentiating twice keeps the first gradient's tensors too
_SHARE_OF_CARD = 0.3  # graphs step aside above 0.4, and the estimate leaves out cuDNN's working memory
_MOST_VALUES = 2**31 - 1  # in one tensor: our kernels and cuDNN's index with 32 bits


def with_joined_passes(plan: Plan, limit: int | None) -> Plan:
    """Return the plan with as many passes joined as a GPU has room for, up to `limit`. Elsewhere none are."""
    joined = passes_to_join(plan, total_memory(plan.device), limit) if plan.device.type == "cuda" else 1
    return replace(plan, settings=plan.settings.derive(joined_passes=joined))


def passes_to_join(plan: Plan, card_bytes: int, limit: int | None = None) -> int:
    counts = joinable(plan.settings, limit)
    if counts == [1]:
        return 1
    room = _SHARE_OF_CARD * card_bytes - _lasting_bytes(plan)
    images = min(room / _bytes_per_image(plan), _MOST_VALUES / _most_values_per_image(plan))
    return next((count for count in counts if count * plan.settings.batch_gpu <= images), 1)


def estimate_bytes(plan: Plan) -> float:
    """Return the tensors' share of it. Python, the libraries and a metric's network come on top."""
    return _lasting_bytes(plan) + _bytes_per_image(plan) * plan.settings.images_at_once


def _most_values_per_image(plan: Plan) -> int:
    """Return a bound on StyleGAN2's largest tensor. Resampling adds a rim, and the warp may work on 6x6 pictures."""
    s, G = plan.settings, plan.configs.G
    sizes = {resolution: G.size_at(resolution) for resolution in G.resolutions}
    features = max(G.width(resolution) * (size.width + 4) * (size.height + 4) for resolution, size in sizes.items())
    return max(features, 36 * plan.info.channels * plan.info.size.pixels) * (s.g_batch or s.batch) // s.batch


def _bytes_per_image(plan: Plan) -> float:
    """Return what the networks keep for their gradients in the hungriest phase, for each image of a pass."""
    s = plan.settings
    G, D = (_bytes_per_sample(config, plan) for config in plan.configs)
    passes_of_D = 2 + (2 if s.nf_lambda else 0) + (2 if s.pd_gain else 0)
    penalties = sum(weight > 0 for weight in (s.gamma, s.r2_gamma, s.gp_lambda)) * _FOR_A_PENALTY
    by_phase = [(G + D) * (s.g_batch or s.batch) / s.batch]
    if s.pl_weight:
        by_phase.append(G * _FOR_A_PENALTY / 2)
    if s.d_reg_interval > 1:
        by_phase += [D * passes_of_D, D * penalties]
    else:
        by_phase.append(D * (passes_of_D + penalties))
    return max(by_phase)


def _lasting_bytes(plan: Plan) -> int:
    G_size, D_size = map(count_parameters, plan.configs)
    # Each has a gradient and two moments, G has an average, and a phase scales copies of the weights.
    weights = torch.float32.itemsize * (6 * G_size + 5 * D_size)
    return weights + buffer_bytes(plan.settings, plan.info, plan.settings.nf_buffer or 0)


def _bytes_per_sample(config: Any, plan: Plan) -> float:
    if isinstance(config, OwnConfig):
        network, device = outline(config), torch.device("cpu")
    else:
        device = torch.device("meta")
        with device:
            network = build_network(config, Arithmetic(half_precision(plan.device)))
    is_generator = hasattr(config, "z_dim")
    if plan.backbone and not is_generator:
        network.attach(plan.backbone.outline())
    shape = (config.z_dim,) if is_generator else plan.info.image_shape
    inputs = torch.zeros(_SAMPLES, *shape, device=device, requires_grad=True)
    kept: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        if tensor.ndim and len(tensor) == _SAMPLES:
            kept[id(tensor.untyped_storage())] = tensor
        return tensor.detach()

    with torch.random.fork_rng(devices=[]), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network(inputs, torch.zeros(_SAMPLES, config.c_dim, device=device))
    return sum(tensor.untyped_storage().nbytes() for tensor in kept.values()) / _SAMPLES
