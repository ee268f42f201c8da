"""Stabilisers from control theory. They need only torch, and fit any GAN."""

from .base import Controller, DiscriminatorPass, Terms
from .bmc import BMC_FORMS, BrownianMotion
from .negative_feedback import NegativeFeedback

__all__ = ["BMC_FORMS", "BrownianMotion", "Controller", "DiscriminatorPass", "NegativeFeedback", "Terms"]
