"""python -m benchmarks, from the root of the checkout."""

import pkgutil

import click

_COMMANDS = {
    "check": "benchmarks.check.command:command",
    "count": "benchmarks.count.command:command",
    "inference": "benchmarks.speed_commands:time_inference",
    "iterations": "benchmarks.speed_commands:time_iterations",
    "kernels": "benchmarks.speed_commands:time_kernels",
    "overheads": "benchmarks.speed_commands:time_overheads",
    "precision": "benchmarks.precision:command",
    "profile": "benchmarks.speed_commands:show_profile",
}


class _ImportsLate(click.Group):
    """Imports only the command that runs, so that `check` can name the packages that the others would trip over."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(_COMMANDS[cmd_name]) if cmd_name in _COMMANDS else None


@click.group(cls=_ImportsLate, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
def main() -> None:
    """Speed, as ratios within one run, and checks of a GPU. Leave the machine otherwise idle."""


if __name__ == "__main__":
    main()
