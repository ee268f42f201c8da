"""A run's settings as one validated model."""

import difflib
import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import ModelWrapValidatorHandler, TypeAdapter, ValidationError, model_validator

from ..errors import InputError
from ..storage.records import OPTIONS_FILE
from .controllers import Controllers
from .fields import About, Section, flag_of
from .presets import FAMILIES, PRESETS, Values
from .sections import Augmentation, Data, Machine, Networks, Objective, Optimiser, Output, Run
from .shape import Size

SECTIONS = (Run, Data, Controllers, Objective, Optimiser, Networks, Augmentation, Output, Machine)
# What the two own networks take the place of.
_OF_OWN_GENERATOR = ("w_dim", "w_avg_beta", "mapping_layers", "style_mixing")
_OF_OWN_DISCRIMINATOR = ("d_architecture", "mbstd", "freezed", "backbone", "backbone_size")


class Settings(Machine, Output, Augmentation, Networks, Optimiser, Objective, Controllers, Data, Run):
    """Takes train.py's flags as keywords, and remembers which were `given`. The others show the preset's values.

    What depends on the data or on a parent run is filled in when the run is planned.
    """

    if TYPE_CHECKING:  # values may also be text, as flags are

        def __init__(self, **values: Any) -> None: ...

    @model_validator(mode="wrap")
    @classmethod
    def _validate(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(values, Mapping):
            return validate(values)
        try:
            settings = validate(by_field_name(values))
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise InputError(f"Invalid value for {flag_of(name)}: {complaint(error)}") from None
        vars(settings).update(PRESETS[settings.cfg] | settings.given)
        return settings

    @property
    def given(self) -> Values:
        return {name: value for name, value in vars(self).items() if name in self.model_fields_set}

    def override(self, **values: Any) -> "Settings":
        """Return a copy with these given too. Earlier settings that they leave with no meaning are dropped."""
        values = by_field_name(values)
        starts_from_network = self.resume not in ("noresume", "auto") and not Path(self.resume, OPTIONS_FILE).is_file()
        if values.get("resume") == "auto" and starts_from_network:  # a requeued job must not lose that network
            values = {"start_from": self.resume} | values
        elif "resume" in values and values["resume"] != "auto" and self.start_from:
            values = {"start_from": None} | values
        merged = Settings(**self.given | values)
        kept = {name: value for name, value in self.given.items() if self.misuse(name) or not merged.misuse(name)}
        return Settings(**kept | values)

    def derive(self, **values: Any) -> "Settings":
        """Return a copy with values that we chose, which are not validated and do not count as given."""
        copy = self.model_copy()
        vars(copy).update(values)
        return copy

    def misuse(self, name: str) -> str | None:
        """Return why that setting has no meaning beside the others, if it has none."""
        if needs := ABOUT[name].needs:
            other, found = flag_of(needs[0]), getattr(self, needs[0])
            if found not in needs[1:]:
                return f"{flag_of(name)} goes with {other}={' or '.join(needs[1:])}, not with {other}={found}."
        if self.own_generator and name == "z_dim":
            return None
        if self.own_generator and name in _OF_OWN_GENERATOR:
            return f"{flag_of(name)} has no meaning for {self.own_generator}."
        if self.own_discriminator and name in _OF_OWN_DISCRIMINATOR:
            return f"{flag_of(name)} has no meaning for {self.own_discriminator}."
        families = [family for family, entry in FAMILIES.items() if name in entry.settings]
        if families and self.family not in families:
            cause = "family" if "family" in self.model_fields_set else "cfg"
            return f"{flag_of(name)} has no meaning for {flag_of(cause)}={getattr(self, cause)}."
        return None

    def to_json(self) -> str:
        """Return the given settings, as --config reads them."""
        return json.dumps(self.given, indent=2) + "\n"

    def to_toml(self) -> str:
        """Return the given settings, as --config reads them."""
        import tomli_w

        table = {}
        for name, value in self.given.items():
            if value is None and name == "metrics":
                value = "auto"
            elif value is None and _takes_none_as_text(name):
                value = "none"
            if value is not None:
                table[name.replace("_", "-")] = value
        return tomli_w.dumps(table)

    def __hash__(self) -> int:
        return hash((self.cfg, self.seed))

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return list(self.given.items())

    @property
    def size(self) -> Size | None:
        """What the pictures are resized to, if anything."""
        return Size.of(self.resolution) if self.resolution else None

    @property
    def total_images(self) -> int:
        return max(1, round(1000 * self.kimg))

    @property
    def tick_images(self) -> int:
        return max(1, round(1000 * self.tick))

    @property
    def batch_per_process(self) -> int:
        return self.batch // self.gpus

    @property
    def images_at_once(self) -> int:
        """The size of a pass, once passes have been joined."""
        return self.batch_gpu * self.joined_passes

    def rate_factor(self, images_seen: int) -> float:
        """Return what is left of both learning rates."""
        factor = 1.0
        if self.lr_drop_kimg:
            factor *= 0.1 ** (images_seen // (1000 * self.lr_drop_kimg))
        if self.lr_decay_kimg:
            factor *= 1 - images_seen / (1000 * self.lr_decay_kimg)
        return factor

    @property
    def parent(self) -> dict[str, str | int] | None:
        if self.fork is None:
            return None
        run, _, images = self.fork.rpartition("@")
        return {"run": run, "images": int(images)}

    @property
    def resumes(self) -> bool:
        return self.resume != "noresume"


ABOUT = {
    name: next(entry for entry in field.metadata if isinstance(entry, About))
    for name, field in Settings.model_fields.items()
}
DEFAULTS: Values = {name: field.default for name, field in Settings.model_fields.items()}
MACHINE_FIELDS = frozenset(name for name, about in ABOUT.items() if about.may_change)


def by_field_name(values: Mapping[str, Any]) -> Values:
    """Return the values with `bmc-rho1` spelt `bmc_rho1`. Refuse a name that is no setting's."""
    named = {}
    for key, value in values.items():
        name = str(key).lstrip("-").replace("-", "_")
        if name not in ABOUT:
            close = difflib.get_close_matches(name.lower(), ABOUT, n=1)
            hint = f" Did you mean {close[0].replace('_', '-') if '-' in str(key) else close[0]}?" if close else ""
            raise InputError(f"There is no setting named {key}.{hint}")
        if name in named:
            raise InputError(f"{key} is given twice.")
        named[name] = value
    return named


def complaint(error: ValidationError) -> str:
    first = error.errors()[0]
    return first["msg"].removeprefix("Value error, ").replace("Input", repr(first["input"]), 1) + "."


@functools.cache
def _adapter(name: str) -> TypeAdapter[Any]:
    field = Settings.model_fields[name]
    kind: Any = Annotated[field.annotation, *field.metadata]
    return TypeAdapter(kind, config=Section.model_config)


def parse(name: str, value: Any) -> Any:
    """Return one setting's value, validated. Raises ValidationError."""
    return _adapter(name).validate_python(value)


def _takes_none_as_text(name: str) -> bool:
    return parse(name, "none") is None
