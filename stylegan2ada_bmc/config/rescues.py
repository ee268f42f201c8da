"""A run's failures, and the changes of its settings that answer them. docs/failures.md has the reasons."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, JsonValue

from .controllers import BMC_LIMITS
from .fields import flag_of
from .presets import Values, usual_gamma
from .settings import Settings
from .shape import Size

MAX_RESCUES = 4
Kind = Literal["divergence", "stall", "dead discriminator", "collapse", "decline"]
_IMPLIED = ("bmc_limit", "nf_buffer")
_LEAST_GAMMA = 0.2  # the study's
_UNDAMPED = "too little damping of the discriminator"


class Setback(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: Kind
    symptom: str
    noticed_at: int  # in images
    good_state: int | None  # the image count of the state to go back to, if one is there

    @property
    def sentence(self) -> str:
        return f"Training has failed at {self.noticed_at / 1000:g} kimg ({self.kind}: {self.symptom})."


class Rescue(Setback):
    changes: dict[str, JsonValue]
    has_gone_back: bool = False  # whether the failed branch has been moved out of the way


def under_rescues(settings: Settings, rescues: Sequence[Rescue]) -> Settings:
    for rescue in rescues:
        settings = settings.derive(**Settings(**rescue.changes).given)
    return settings


class Remedy(NamedTuple):
    cause: str
    changes: Values


def remedy(settings: Settings, size: Size, kind: Kind) -> Remedy:
    """Return the likely cause of the failure, and the next changes to try."""
    tethered = {"bmc_form": "tethered", "bmc_limit": BMC_LIMITS["tethered"]}
    slower = Remedy("too high a learning rate", {"glr": settings.glr / 2, "dlr": settings.dlr / 2})
    if kind == "dead discriminator":  # it is too weak already
        return slower
    if settings.has_undamped_bmc:
        return Remedy("BMC's noise on large logits", tethered)
    if kind == "divergence" and settings.pd_gain:
        return Remedy("too high a --pd-gain", {"pd_gain": settings.pd_gain / 2})
    if _wants_a_penalty(settings):
        gamma = max(_LEAST_GAMMA, usual_gamma(size.resolution, settings.batch))
        return Remedy("a discriminator that no penalty bounds", {"gamma": gamma})
    bmc = Remedy(_UNDAMPED, {"bmc_rho1": 0.1, "bmc_rho2": 0.01} | tethered)
    if kind == "stall" and not settings.uses_bmc:  # NF can hide a stall without ending it
        return bmc
    if not settings.nf_lambda:
        return Remedy(_UNDAMPED, {"nf_lambda": 0.2})
    if not settings.uses_bmc:
        return bmc
    return slower


def _wants_a_penalty(settings: Settings) -> bool:
    """ProjectedGAN is meant to have none, and a caller's own D may have no second derivative."""
    if settings.backbone or settings.own_discriminator:
        return False
    return not (settings.gamma or settings.r2_gamma or settings.gp_lambda)


def as_flags(changes: Values) -> list[str]:
    return [f"{flag_of(name)}={value}" for name, value in changes.items() if name not in _IMPLIED]
