"""Estimates the memory that each process will need, from what the networks keep for their gradients."""

from typing import Any

import torch
from torch import Tensor

from ..engine.control import buffer_bytes
from ..models import Arithmetic, build_network, outline
from ..models.backbone import find_backbone
from ..models.own import OwnConfig
from ..runtime.devices import half_precision
from .networks import count_parameters
from .plan import Plan

_SAMPLES = 7  # no layer is this wide, so a tensor of this length holds samples
_FOR_A_PENALTY = 2.0  # differentiating twice keeps the first gradient's tensors too


def estimate_bytes(plan: Plan) -> float:
    """Return the tensors' share of it. Python, the libraries and a metric's network come on top."""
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
    activations = max(by_phase) * s.batch_gpu
    G_size, D_size = map(count_parameters, plan.configs)
    # Each has a gradient and two moments, G has an average, and a phase scales copies of the weights.
    weights = torch.float32.itemsize * (6 * G_size + 5 * D_size)
    return weights + activations + buffer_bytes(s, plan.info, s.nf_buffer or 0)


def _bytes_per_sample(config: Any, plan: Plan) -> float:
    if isinstance(config, OwnConfig):
        network, device = outline(config), torch.device("cpu")
    else:
        device = torch.device("meta")
        with device:
            network = build_network(config, Arithmetic(half_precision(plan.device)))
    is_generator = hasattr(config, "z_dim")
    if plan.settings.backbone and not is_generator:
        network.attach(find_backbone(plan.settings.backbone).outline())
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
