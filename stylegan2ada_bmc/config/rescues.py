"""A run's failures, and the changes of its settings that answer them. docs/failures.md has the reasons."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

from .controllers import BMC_LIMITS
from .fields import flag_of
from .presets import Values
from .settings import Settings

MAX_RESCUES = 4
Kind = Literal["divergence", "stall", "dead discriminator", "collapse", "decline"]
_IMPLIED = ("bmc_limit", "nf_buffer")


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


def remedy(settings: Settings, kind: Kind) -> Values:
    """Return the next changes to try."""
    tethered = {"bmc_form": "tethered", "bmc_limit": BMC_LIMITS["tethered"]}
    slower = {"glr": settings.glr / 2, "dlr": settings.dlr / 2}
    if kind == "dead discriminator":  # it is too weak already
        return slower
    if settings.has_undamped_bmc:
        return tethered
    bmc = {"bmc_rho1": 0.1, "bmc_rho2": 0.01} | tethered
    if kind == "stall" and not settings.uses_bmc:  # NF can hide a stall without ending it
        return bmc
    if not settings.nf_lambda:
        return {"nf_lambda": 0.2}
    if not settings.uses_bmc:
        return bmc
    return slower


def as_flags(changes: Values) -> list[str]:
    return [f"{flag_of(name)}={value}" for name, value in changes.items() if name not in _IMPLIED]
