"""Turns a sweep's lists and entries into its arms. docs/sweeps.md has the rules in words."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import InputError
from .controllers import GAINS, Controllers
from .fields import flag_of
from .presets import Values
from .resolve import complete, with_options
from .settings import Settings
from .sweep_file import Axes, Entry, Sweep

MAX_ARMS, MAX_RUNS = 10_000, 100_000
NOTHING_TO_COMPARE = (
    "A sweep needs a controller to try, such as --nf-lambda=0.2, a list, such as --gamma=0.1,10, "
    "[[arms]] in its --config, or a --recipe."
)


class Arm(NamedTuple):
    own: Values  # what sets it apart from the others
    given: Values  # those, over the sweep's common settings
    entry: Entry = Entry("", {})
    label: str = ""  # the entry's name, and the values that tell it from other arms of that name

    @property
    def title(self) -> str:
        return self.label or spelt(self.own) or "the baseline"


def spelt(values: Mapping[str, Any]) -> str:
    return " ".join(f"{flag_of(name)}={value}" for name, value in values.items())


def varied_settings(arms: Sequence[Arm]) -> list[str]:
    """Return the settings in whose own values the arms differ."""
    names = dict.fromkeys(name for arm in arms for name in arm.own)
    first = arms[0].own
    return [
        name
        for name in names
        if any((name in arm.own, arm.own.get(name)) != (name in first, first.get(name)) for arm in arms)
    ]


def arms_of(sweep: Sweep, parent_of: Callable[[Values], Settings | None] = lambda given: None) -> list[Arm]:
    """Return the arms, the baseline first. Some may yet turn out to be the same run."""
    count = sum(math.prod(map(len, (sweep.lists | entry.axes).values())) for entry in sweep.entries or [Entry("", {})])
    if count > MAX_ARMS or count * len(sweep.seeds) > MAX_RUNS:
        raise InputError(f"A sweep has at most {MAX_ARMS:,} settings and {MAX_RUNS:,} runs.")
    if sweep.entries:
        arms = _listed_arms(sweep)
    elif _tries_controllers(sweep):
        arms = _controllers_against_none(sweep)
    elif sweep.lists:
        arms = [Arm(own, sweep.common | own) for own in _combinations(sweep.lists)]
    else:
        raise InputError(NOTHING_TO_COMPARE)
    return _labelled(_without_idle_settings(arms, parent_of))


def _combinations(axes: Axes) -> Iterator[Values]:
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


def _of_controllers(values: Values) -> Values:
    return {name: value for name, value in values.items() if name in Controllers.model_fields}


def _of_the_rest(values: Values) -> Values:
    return {name: value for name, value in values.items() if name not in Controllers.model_fields}


def _tries_controllers(sweep: Sweep) -> bool:
    return bool(_of_controllers(sweep.lists or sweep.common))


def _controllers_against_none(sweep: Sweep) -> list[Arm]:
    common, fixed, lists = _of_the_rest(sweep.common), _of_controllers(sweep.common), _of_controllers(sweep.lists)
    none: Values = dict.fromkeys(GAINS, 0.0) | {"own_controllers": {}}
    # A preset's or a parent's controllers would otherwise ride along with those that are being tried.
    others_off = none
    if any(name.startswith("bmc") for name in fixed | lists):
        others_off = {name: value for name, value in none.items() if not name.startswith("bmc")}
    arms = []
    for rest in _combinations(_of_the_rest(sweep.lists)):
        arms.append(Arm(rest, common | rest | none))
        for tried in _combinations(lists):
            own = rest | fixed | tried
            arms.append(Arm(own, common | others_off | own))
    return arms


def _listed_arms(sweep: Sweep) -> list[Arm]:
    supplied = sweep.common.get("own_controllers", {})
    named = {name for entry in sweep.entries for name in entry.axes.get("own_controllers", [{}])[0]}
    arms = []
    for entry in sweep.entries:
        for own in _combinations(sweep.lists | entry.axes):
            given = sweep.common | own
            if (supplied or named) and own.get("own_controllers") != {}:
                chosen = own.get("own_controllers", {})
                kept = {name: options for name, options in supplied.items() if name in chosen or name not in named}
                given["own_controllers"] = with_options(kept, chosen)
            arms.append(Arm(own, given, entry))
    return arms


def _without_idle_settings(arms: Sequence[Arm], parent_of: Callable[[Values], Settings | None]) -> list[Arm]:
    """Keep a setting that only some arms have a use for, as --p beside --aug=ada,fixed, from the others.

    One that no arm uses, or that an entry gives to no purpose, stays, and is refused later.
    """
    idle = []
    for arm in arms:
        settings = complete(Settings(**arm.given), None, parent_of(arm.given))
        idle.append({name for name in arm.given if settings.misuse(name)})
    used = {name for arm, names in zip(arms, idle, strict=True) for name in arm.given.keys() - names}
    trimmed = []
    for arm, names in zip(arms, idle, strict=True):
        dropped = names & used
        if all(len(values) == 1 for values in arm.entry.axes.values()):
            dropped -= arm.entry.axes.keys()
        own = {name: value for name, value in arm.own.items() if name not in dropped}
        given = {name: value for name, value in arm.given.items() if name not in dropped}
        trimmed.append(arm._replace(own=own, given=given))
    return trimmed


def _labelled(arms: Sequence[Arm]) -> list[Arm]:
    namesakes: dict[str, list[Arm]] = {}
    for arm in arms:
        namesakes.setdefault(arm.entry.name, []).append(arm)
    telling = {name: varied_settings(group) for name, group in namesakes.items() if name}
    labelled = []
    for arm in arms:
        parts = [arm.entry.name]
        for name in telling.get(arm.entry.name, []):
            value = arm.own.get(name)
            # Other values may be paths, which a report that gets shared must not show.
            if isinstance(value, int | float):
                parts.append(f"{name.replace('_', '-')}={value:.12g}")
            elif isinstance(value, str) and value.replace("-", "").isalnum():
                parts.append(f"{name.replace('_', '-')}={value}")
        labelled.append(arm._replace(label=" ".join(parts)))
    return labelled
