"""A run's name, from its settings. docs/training.md lists the parts."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from .controllers import in_order_of_flags
from .settings import ABOUT, Settings

_MAX_STEM, _MAX_NAME = 100, 240  # bytes


def run_name(settings: Settings, named_networks: Collection[str]) -> str:
    """Return upstream's name, followed by the controllers and the plug-ins."""
    given = settings.given
    parts = [_cut(re.sub(r"(\.tar)?\.\w+$", "", Path(str(settings.data)).name), _MAX_STEM)]
    if settings.cond:
        parts.append("cond")
    if given.get("subset"):
        parts.append(f"subset{settings.subset}")
    if settings.mirror:
        parts.append("mirror")
    parts.append(f"auto{settings.gpus}" if settings.cfg == "auto" else settings.cfg)
    if "resume" in given and settings.resumes:
        given["resume"] = f"resume{settings.resume if settings.resume in named_networks else 'custom'}"
    templates = sorted((about.in_name, name) for name, about in ABOUT.items() if about.in_name and name in given)
    parts += [template.format(given[name]) for (_, template), name in templates]
    parts += controller_names(settings)
    own = (*settings.own_controllers, settings.own_loss, settings.own_generator, settings.own_discriminator)
    parts += [re.sub(r"\W", "", name) for name in own if name]
    if settings.fork:
        parts.append("fork" + re.sub(r"\D.*", "", settings.fork, flags=re.DOTALL))  # the parent's number
    return _cut("-".join(parts), _MAX_NAME)


def controller_names(settings: Settings) -> list[str]:
    parts = []
    for row in in_order_of_flags(settings):
        parts.append(row.short + "-".join(f"{getattr(settings, gain):g}" for gain in row.gains))
        parts += row.name_endings(settings)
    return parts


def _cut(text: str, size: int) -> str:
    return os.fsencode(text)[:size].decode(errors="ignore")
