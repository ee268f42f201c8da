"""One network's optimiser, with all its gradients in one flat tensor."""

import torch
from torch import Tensor, nn

from ..processes import Processes

BETAS, EPSILON = (0.0, 0.99), 1e-8
_GRADIENT_LIMIT = 1e5


class Optimizer:
    def __init__(self, network: nn.Module, rate: float, lazy_interval: int, processes: Processes) -> None:
        self.network, self.processes = network, processes
        self.parameters: list[Tensor] = list(network.parameters())
        sizes = [parameter.numel() for parameter in self.parameters]
        # A parameter that a phase does not reach keeps a zero gradient, so its Adam state advances, as upstream's.
        self.gradient = torch.zeros(sum(sizes), device=processes.device)
        for parameter, part in zip(self.parameters, self.gradient.split(sizes), strict=True):
            parameter.grad = part.view_as(parameter)
        # k + 1 steps now do the work of k. Upstream corrects for that even if the penalty's weight is zero.
        share = lazy_interval / (lazy_interval + 1)
        betas = BETAS[0] ** share, BETAS[1] ** share
        self.adam = torch.optim.Adam(self.parameters, rate * share, betas, EPSILON, fused=True)
        self.update = self.adam.step

    def begin(self) -> None:
        self.gradient.zero_()
        self.network.requires_grad_(True)

    def accumulate(self, loss: Tensor) -> None:
        loss.backward(inputs=self.parameters)

    def step(self) -> None:
        self.network.requires_grad_(False)
        self.processes.average(self.gradient).nan_to_num_(0.0, _GRADIENT_LIMIT, -_GRADIENT_LIMIT)
        self.update()
