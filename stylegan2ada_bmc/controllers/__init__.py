"""Stabilisers from control theory. They need only torch, and fit any GAN."""

from .base import Controller, DiscriminatorPass, Terms
from .bmc import BMC_FORMS, BrownianMotion
from .derivative import Derivative
from .negative_feedback import NegativeFeedback
from .negative_momentum import NegativeMomentum

__all__ = [
    "BMC_FORMS",
    "BrownianMotion",
    "Controller",
    "Derivative",
    "DiscriminatorPass",
    "NegativeFeedback",
    "NegativeMomentum",
    "Terms",
]
