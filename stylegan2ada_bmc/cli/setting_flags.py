"""Flags and their help, derived from the fields of Settings."""

import itertools
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import ValidationError

from ..config.fields import flag_of
from ..config.presets import PRESETS, automatic
from ..config.settings import ABOUT, DEFAULTS, SECTIONS, Settings, complaint, parse
from ..errors import InputError
from .command import Command
from .flags import Decorator, options

_WITHOUT_FLAG = {name for name, about in ABOUT.items() if about.names_code or about.is_found}
FLAGGED = tuple(name for section in SECTIONS for name in section.model_fields if name not in _WITHOUT_FLAG)
_SET_BY_A_PRESET = {name for preset in (*PRESETS.values(), automatic(4, 1)) for name in preset}


class SettingValue(click.ParamType):
    def __init__(self, setting: str, keeps_none: bool = False) -> None:
        self.name = setting
        self.keeps_none = keeps_none

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            parsed = parse(self.name, value)
        except ValidationError as error:
            self.fail(complaint(error), param, ctx)
        except InputError as error:
            self.fail(str(error), param, ctx)
        if parsed is None and self.keeps_none:
            return value  # to click, None is a flag that was not given
        return parsed


def _leaves(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _leaves(argument)


def metavar_of(name: str) -> str:
    """Return how --help shows the setting's value: BOOL, INT, FLOAT, [its|choices], or a word of its own."""
    if metavar := ABOUT[name].metavar:
        return metavar
    for leaf in _leaves(Settings.model_fields[name].annotation):
        if get_origin(leaf) is Literal:
            return f"[{'|'.join(get_args(leaf))}]"
        if leaf in (bool, int, float):
            return leaf.__name__.upper()
    raise ValueError(f"{name} needs a metavar")


def _default_in_words(name: str) -> str | None:
    if ABOUT[name].default:
        return ABOUT[name].default
    default = DEFAULTS[name]
    if name in _SET_BY_A_PRESET or default in (None, ()):
        return None
    return default if isinstance(default, str) else f"{default:g}"


def setting_flag(name: str, default: str | None = None, kind: click.ParamType | None = None) -> Decorator:
    """`default` is for the help of a command that has one of its own."""
    about = ABOUT[name]
    default = default or _default_in_words(name)
    return click.option(
        flag_of(name),
        type=kind or SettingValue(name),
        metavar=metavar_of(name),
        help=f"{about.help}  [default: {default}]" if default else about.help,
        multiple=about.repeated,
        callback=_joined if about.repeated else None,
    )


def _joined(context: click.Context, parameter: click.Parameter, values: tuple[Any, ...]) -> Any:
    return tuple(itertools.chain(*values)) or None


def setting_flags(*names: str) -> Decorator:
    return options(*map(setting_flag, names))


def overriding_flag(name: str) -> Decorator:
    """As `setting_flag`, for a command that passes it on to Settings, where `none` overrides a preset's value."""
    return setting_flag(name, kind=SettingValue(name, keeps_none=True))


machine_flags = setting_flags("device", "ops", "fp32")
weights_flag = setting_flag("metric_weights")


class SectionedCommand(Command):
    """Its help lists the settings' flags under their sections' headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {parameter.name: parameter.get_help_record(ctx) for parameter in self.get_params(ctx)}
        sections = {"Options": [name for name in rows if name not in FLAGGED]}
        sections |= {str(section.__doc__): list(section.model_fields) for section in SECTIONS}
        for heading, names in sections.items():
            with formatter.section(heading):
                formatter.write_dl([row for name in names if (row := rows.get(name))])
