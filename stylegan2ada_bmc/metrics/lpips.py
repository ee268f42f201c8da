"""LPIPS on VGG16 (Zhang et al., 2018), as an embedding: the distance is the squared difference of two.

torch-fidelity's class gives the same distances, which a test checks, but it cannot take a local file or
keep a target's features.
"""

import importlib.metadata
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..storage.weights import read_weights

# The convolutions of each stage, by their numbers in torchvision's VGG16.
_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
_SMALLEST, _LARGEST = 16, 256


def channel_weights() -> dict[str, Tensor]:
    """Return the learned weights, from the package of the paper's authors."""
    return read_weights(Path(str(importlib.metadata.distribution("lpips").locate_file("lpips/weights/v0.1/vgg.pth"))))


def _convolution(weight: Tensor, bias: Tensor) -> nn.Module:
    layer = nn.Conv2d(weight.shape[1], weight.shape[0], 3, padding=1, device="meta")
    layer.load_state_dict({"weight": weight.float(), "bias": bias.float()}, assign=True)
    return nn.Sequential(layer, nn.ReLU())


class Lpips(nn.Module):
    def __init__(self, vgg16: dict[str, Tensor]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(*(_convolution(vgg16[f"features.{n}.weight"], vgg16[f"features.{n}.bias"]) for n in stage))
            for stage in _STAGES
        )
        self.scales = nn.ParameterList(weight.sqrt() for _, weight in sorted(channel_weights().items()))

    def forward(self, images: Tensor) -> Tensor:
        """Embed grey or RGB floats in [-1, 1]. An image whose shorter side is above 256 is box-reduced to that."""
        x = images.expand(-1, 3, -1, -1)
        shorter = min(x.shape[2:])
        wanted = min(max(shorter, _SMALLEST), _LARGEST)
        x = F.adaptive_avg_pool2d(x, (x.shape[2] * wanted // shorter, x.shape[3] * wanted // shorter))
        shift, spread = x.new_tensor([[-0.030, -0.088, -0.188], [0.458, 0.448, 0.450]])[:, :, None, None]
        x = (x - shift) / spread
        parts: list[Tensor] = []
        for stage, scale in zip(self.stages, self.scales, strict=True):
            x = stage(F.max_pool2d(x, 2) if parts else x)
            parts.append((F.normalize(x, dim=1, eps=1e-10) * (scale / math.sqrt(x.shape[2] * x.shape[3]))).flatten(1))
        return torch.cat(parts, 1)
