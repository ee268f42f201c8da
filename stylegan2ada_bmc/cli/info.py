"""The flags of info, and the layout of what it prints."""

import logging

import click

from ..errors import InputError
from .command import Command
from .flags import NETWORK_HELP, flag, switch
from .values import UserPath

log = logging.getLogger(__name__)

_INDENT, _WIDTH = 15, 110


def _print(heading: str, facts: list[str]) -> None:
    """Lines break only between facts, so that a path or a class's name stays whole."""
    line = f"{heading + ':':<{_INDENT}}{facts[0]}"
    for fact in facts[1:]:
        if len(line) + len(fact) + 3 > _WIDTH:
            log.info(f"{line},")
            line = " " * _INDENT + fact
        else:
            line += f", {fact}"
    log.info(line)


@click.command(cls=Command)
@click.argument("location", type=UserPath(), required=False, metavar="[NETWORK]")
@flag("--network", UserPath(), NETWORK_HELP, metavar="PATH")
@switch("--names", "List the short names of NVIDIA's networks, with their URLs.")
def info(location: str | None, network: str | None, names: bool) -> None:
    """Print what a network is: its format, shape, classes, kimg, scores and settings.

    \b
    stylegan2ada-bmc info runs/00000-smileys-auto1
    """
    networks = [given for given in (location, network) if given]
    if len(networks) + names != 1:
        raise InputError("Give one network, with or without --network, or else --names.")
    from ..snapshots import NAMED_NETWORKS
    from ..snapshots.summary import describe

    if names:
        width = max(map(len, NAMED_NETWORKS))
        for name, download in NAMED_NETWORKS.items():
            log.info(f"{name:<{width}}  {download.url}")
        return
    for heading, facts in describe(networks[0]).items():
        _print(heading, facts)
