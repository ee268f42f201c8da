"""A controller of your own, with options and saved state. No file of the package knows of it.

python train.py --cfg=demo --controller=examples/logit_spring.py:LogitSpring:gain=0.2,memory=0.9
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from stylegan2ada_bmc.controllers import Controller, DiscriminatorPass, Terms


class LogitSpring(Controller):
    """D's loss += gain·g·(a − b), where g is the running mean of a − b: the longer D has led, the harder the pull."""

    gap: Tensor  # a buffer, so it is saved with the run

    def __init__(self, average: Callable[[Tensor], Tensor], gain: float = 0.1, memory: float = 0.99) -> None:
        """The trainer supplies `average`, which takes a tensor's mean over the processes."""
        super().__init__()
        self.average = average
        self.gain = gain
        self.memory = memory
        self.register_buffer("gap", torch.zeros(()))
        self._gaps: list[Tensor] = []  # of the passes since D's last step

    def discriminator_terms(self, seen: DiscriminatorPass) -> Terms:
        gap = (seen.real_logits - seen.fake_logits).mean()
        self._gaps.append(gap.detach())
        return {"Loss/D/spring": self.gain * self.gap * gap}

    def after_discriminator_step(self, output_layer: nn.Module) -> Terms:
        latest = self.average(torch.stack(self._gaps).mean())
        self._gaps.clear()
        if latest.isfinite():  # float16 can overflow
            self.gap.lerp_(latest, 1 - self.memory)
        return {"Spring/gap": self.gap.clone()}
