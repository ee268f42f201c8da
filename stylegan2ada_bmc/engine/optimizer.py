"""One network's optimiser, with all its gradients in one flat tensor."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..config.settings import Settings
from ..runtime.processes import Processes
from .loss_scale import LossScale

_GRADIENT_LIMIT = 1e5


class Optimizer:
    def __init__(
        self, network: nn.Module, settings: Settings, rate: float, lazy_interval: int, processes: Processes
    ) -> None:
        self.network, self.settings, self.processes = network, settings, processes
        self.parameters: list[Tensor] = list(network.parameters())
        sizes = [parameter.numel() for parameter in self.parameters]
        # A parameter that a phase does not reach keeps a zero gradient, so its Adam state advances, as upstream's.
        self.gradient = torch.zeros(sum(sizes), device=processes.device)
        for parameter, part in zip(self.parameters, self.gradient.split(sizes), strict=True):
            parameter.grad = part.view_as(parameter)
        # k + 1 steps now do the work of k. Upstream corrects for that even if the penalty's weight is zero.
        share = lazy_interval / (lazy_interval + 1) if lazy_interval > 1 else 1
        self.rate, betas = rate * share, (settings.betas[0] ** share, settings.betas[1] ** share)
        self.rule: torch.optim.Optimizer
        if settings.optimizer == "rmsprop":
            self.rule = torch.optim.RMSprop(self.parameters, self.rate, betas[1], settings.eps)
        else:
            self.rule = torch.optim.Adam(self.parameters, self.rate, betas, settings.eps, fused=True)

    def begin(self) -> None:
        self.gradient.zero_()
        self.network.requires_grad_(True)

    def accumulate(self, loss: Tensor) -> None:
        loss.backward(inputs=self.parameters)

    def step(
        self, images_seen: int, scale: LossScale | None = None, meanwhile: Callable[[], None] | None = None
    ) -> dict[str, Tensor]:
        """Return 1 or 0 for whether the step was `skipped`, and whether it was taken on a gradient `not_finite`."""
        self.network.requires_grad_(False)
        self.processes.average(self.gradient, meanwhile)
        # The extremes, because isfinite() on all of it makes four copies.
        spoilt = 1 - torch.stack(self.gradient.aminmax()).isfinite().all().float()
        self.gradient.nan_to_num_(0.0, _GRADIENT_LIMIT, -_GRADIENT_LIMIT)
        self.rule.param_groups[0]["lr"] = self.rate * self.settings.rate_factor(images_seen)
        if scale is None:
            self.rule.step()
            return {"not_finite": spoilt}
        skipped = scale.excuse(spoilt)
        if self.settings.optimizer == "rmsprop":
            self.gradient *= 1 - skipped
        else:
            vars(self.rule)["found_inf"] = skipped  # as GradScaler does, to which fused Adam listens on the device
        self.rule.step()
        return {"not_finite": spoilt - skipped, "skipped": skipped}

    def state_dict(self) -> dict[str, Any]:
        return {str(index): moments for index, moments in self.rule.state_dict()["state"].items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # Copies, because the tensors given may be mapped from a file that will be deleted.
        moments = {
            int(index): {name: tensor.clone() for name, tensor in entry.items()} for index, entry in state.items()
        }
        self.rule.load_state_dict(self.rule.state_dict() | {"state": moments})
