"""ADA's feedback: p rises while D is too sure of the real images, and falls otherwise."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class AdaptiveProbability(nn.Module):
    interval = 4  # iterations between moves
    sign_sum: Tensor
    count: Tensor

    def __init__(self, target: float, batch: int, kimg_from_0_to_1: float) -> None:
        super().__init__()
        self.target = target
        self.step = self.interval * batch / (1000 * kimg_from_0_to_1)
        self.register_buffer("sign_sum", torch.zeros(()))
        self.register_buffer("count", torch.zeros(()))

    def observe(self, real_logits: Tensor) -> None:
        self.sign_sum += real_logits.detach().sign().sum()
        self.count += real_logits.numel()

    def move(self, p: Tensor, average: Callable[[Tensor], Tensor]) -> None:
        """`average` takes the mean of a tensor over the processes."""
        confidence = average(self.sign_sum / self.count)
        p.add_((confidence - self.target).sign(), alpha=self.step).clamp_(0, 1)
        self.sign_sum.zero_()
        self.count.zero_()
