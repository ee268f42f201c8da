"""What a setting can say about itself, and the kinds of value that settings take."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from ..storage.downloads import admit
from .metrics import METRICS, WEIGHT_NAMES
from .shape import MAX_SIDE, MIN_SIDE, Size

T = TypeVar("T")

MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class About:
    """All that is known of a setting besides its type and its default."""

    help: str
    default: str | None = None  # in words, where the field's own default would mislead
    metavar: str | None = None
    may_change: bool = False  # on continuing: it says where and how a run is computed, and not what the run is
    needs: tuple[str, ...] = ()  # another setting, and then the values of it under which this one means something
    in_name: tuple[int, str] | None = None  # its place in a run's name if it is given, and the template
    repeated: bool = False  # its flag may be given several times
    names_code: bool = False  # it records a plug-in, and has no flag of its own
    is_found: bool = False  # it is read from a network or chosen for the machine, and has no flag


class Section(BaseModel):
    """Settings that belong together. The docstring of a subclass is their heading in --help."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _none_from_text(value: Any) -> Any:
    """Neither a flag nor TOML has another way to say it."""
    return None if isinstance(value, str) and value.strip().lower() == "none" else value


def _split(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.strip().lower() in ("", "none"):
        return ()
    return [part.strip() for part in value.split(",")]


def _location(value: Any) -> str:
    """Shells leave the ~ of --outdir=~/out alone. A URL loses its secrets here, even where it is a mistake."""
    if not isinstance(value, str | Path):
        raise ValueError("Input should be a path")
    return admit(os.path.expanduser(value))  # noqa: PTH111 (Path's own mangles a URL, and raises at ~draft.png)


def _resolution(value: Any) -> int | str:
    """Return a square's side, or WIDTHxHEIGHT."""
    if isinstance(value, list | tuple):
        value = "x".join(map(str, value))
    size = Size.of(value)
    if min(size) < MIN_SIDE or max(size) > MAX_SIDE:
        raise ValueError(f"Input should have sides from {MIN_SIDE} to {MAX_SIDE}")
    if not size.is_trainable:
        raise ValueError(size.advice())
    return size.width if size.width == size.height else str(size)


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("Input should have the lower value first")
    return pair


def _metric_names(value: Any) -> tuple[str, ...] | None:
    if value is None or value == "auto":
        return None
    names = _split(value)
    if not isinstance(names, list | tuple):
        raise ValueError("Input should be a list of names")
    for name in names:
        if str(name) not in METRICS:
            raise ValueError(f"{name!r} is not one of {', '.join(METRICS)}")
    return tuple(dict.fromkeys(names))


def _weight_files(value: Any) -> tuple[tuple[str, str], ...]:
    entries = list(value.items()) if isinstance(value, dict) else value
    if not isinstance(entries, list | tuple):
        entries = [entries]
    files = []
    for entry in entries:
        pair = entry if isinstance(entry, list | tuple) else str(entry).split("=", 1)
        if len(pair) != 2 or pair[0] not in WEIGHT_NAMES or not pair[1]:
            raise ValueError(f"write NAME=FILE, where NAME is one of {', '.join(WEIGHT_NAMES)}")
        files.append((pair[0], str(Path(_location(pair[1])).absolute())))
    return tuple(files)


def within(low: float, high: float) -> Any:
    return Field(ge=low, le=high)


_NUMBER = BeforeValidator(_not_a_boolean)
COMMAS = BeforeValidator(_split)

OrNone = Annotated[T | None, BeforeValidator(_none_from_text)]
Whole = Annotated[int, _NUMBER]
Real = Annotated[float, _NUMBER]
Count = Annotated[Whole, within(1, 2**20)]
Weight = Annotated[Real, within(0, 1e6)]
Share = Annotated[Real, within(0, 1)]
Decay = Annotated[Real, Field(ge=0, lt=1)]
Kimg = Annotated[Real, Field(gt=0, le=1e9)]
Rate = Annotated[Real, Field(gt=0, le=1e3)]
Resolution = Annotated[int | str, PlainValidator(_resolution)]
Window = Annotated[tuple[Real, Real], COMMAS, AfterValidator(_rising)]
Location = Annotated[str, PlainValidator(_location)]
MetricNames = Annotated[tuple[str, ...] | None, PlainValidator(_metric_names)]
WeightFiles = Annotated[tuple[tuple[str, str], ...], PlainValidator(_weight_files)]
