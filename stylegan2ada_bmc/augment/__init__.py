"""Adaptive discriminator augmentation (Karras et al., 2020)."""

from .adaptive import AdaptiveProbability
from .diffaugment import DiffAugment
from .draws import PIPELINES, draw
from .pipe import AugmentPipe, apply

__all__ = ["PIPELINES", "AdaptiveProbability", "AugmentPipe", "DiffAugment", "apply", "draw"]
