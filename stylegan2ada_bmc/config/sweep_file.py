"""What a sweep is asked for, in which a number or a choice may be a list, and how a file says it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import ValidationError

from ..errors import InputError
from ..storage.records import OPTIONS_FILE
from .fields import Section, Whole, within
from .files import read_settings, read_table, settings_in
from .presets import Values
from .settings import Settings, by_field_name, complaint, parse

Axes = dict[str, list[Any]]  # for each setting, the values to try. Most have one

DEFAULT_SEEDS = (0, 1, 2)


def _alternatives(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    else:
        yield origin or annotation


LISTABLE = frozenset(
    name
    for name, declared in Settings.model_fields.items()
    if any(kind in (bool, int, float, Literal) for kind in _alternatives(declared.annotation))
)


class Entry(NamedTuple):
    """One of a file's [[arms]], or a row of a paper's table. With lists in it, it stands for several arms."""

    name: str
    axes: Axes
    published: str = ""  # the paper's figure


class RingOptions(Section):
    steps: Annotated[Whole, within(1, 10**8)] = 25_000
    size: Literal["small", "paper"] = "small"


@dataclass(frozen=True)
class Sweep:
    common: Values = field(default_factory=dict)
    lists: Axes = field(default_factory=dict)  # those with more than one value
    seeds: tuple[int, ...] = DEFAULT_SEEDS
    entries: tuple[Entry, ...] = ()
    ring: RingOptions | None = None  # if it trains on the ring of Gaussians, and not on pictures


def axes_of(values: Mapping[str, Any]) -> Axes:
    return {name: [value] for name, value in values.items()}


def split_axes(axes: Axes) -> tuple[Values, Axes]:
    """Return the settings that have one value, and those that have several."""
    distinct = {name: list(dict.fromkeys(values)) if name in LISTABLE else values for name, values in axes.items()}
    singles = {name: values[0] for name, values in distinct.items() if len(values) == 1}
    return singles, {name: values for name, values in distinct.items() if name not in singles}


def read_sweep(path: Path) -> Sweep:
    """Read whatever train.py's --config takes. A file may also have lists, `seeds`, [[arms]] and [ring]."""
    if path.is_dir() or path.name == OPTIONS_FILE:
        return Sweep({name: value for name, value in read_settings(path).given.items() if name != "seed"})
    table = read_table(path)
    entries = _entries(table.pop("arms"), path) if "arms" in table else ()
    ring = _ring_options(table.pop("ring"), path) if "ring" in table else None
    if "seeds" in table:
        if "seed" in table or not isinstance(table["seeds"], list):
            raise InputError(f"In {path}: give the seeds once, as a list such as seeds = [0, 1, 2].")
        table["seed"] = table.pop("seeds")
    axes = _axes(table, path)
    seeds = tuple(dict.fromkeys(axes.pop("seed", DEFAULT_SEEDS)))
    return Sweep(*split_axes(axes), seeds, entries, ring)


def _entries(tables: Any, path: Path) -> tuple[Entry, ...]:
    if not (isinstance(tables, list) and tables and all(isinstance(table, dict) for table in tables)):
        raise InputError(f"In {path}: `arms` should be a list of tables, each begun by [[arms]].")
    entries = []
    for table in tables:
        name = table.pop("name", "")
        if not isinstance(name, str):
            raise InputError(f"In {path}: an arm's name should be text, which {name!r} is not.")
        if shared := sorted(table.keys() & {"seed", "seeds", "outdir"}):
            raise InputError(f"In {path}: all arms share `{shared[0]}`, so it goes above the first [[arms]].")
        entries.append(Entry(name, _axes(table, path)))
    return tuple(entries)


def _ring_options(table: Any, path: Path) -> RingOptions:
    try:
        return RingOptions.model_validate(table)
    except ValidationError as error:
        place = ".".join(map(str, ("ring", *error.errors()[0]["loc"])))
        raise InputError(f"In {path}: [ring] takes `steps` and `size`. For {place}: {complaint(error)}") from None


def _axes(table: Values, path: Path) -> Axes:
    if "controller" in table:
        settings_in(table, path)  # which refuses it
    try:
        listed = {name: _listed(name, value) for name, value in by_field_name(table).items()}
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
    return {name: [settings_in({name: one}, path).given[name] for one in values] for name, values in listed.items()}


def _listed(name: str, value: Any) -> list[Any]:
    if name not in LISTABLE:
        return [value]
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    if not isinstance(value, list):
        return [value]
    if not value:
        raise InputError(f"{name} has an empty list.")
    if len(value) == 1:
        return value
    try:
        single = parse(name, value)
    except ValidationError:
        return value
    several = ",".join(map(str, value))
    raise InputError(f'{name} = {value} could be one value or several: write "{single}" or "{several}".')
