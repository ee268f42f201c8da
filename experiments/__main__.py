"""python -m experiments, from the root of the checkout."""

from pathlib import Path

import click

from stylegan2ada_bmc.cli.command import CONTEXT, Command
from stylegan2ada_bmc.cli.flags import flag
from stylegan2ada_bmc.cli.values import UserPath
from stylegan2ada_bmc.errors import InputError

from . import results
from .results import Row

_results_flag = flag("--results path", UserPath(path_type=Path), "The per-run numbers.", default=results.DEFAULT_PATH)


def _some_rows(path: Path) -> list[Row]:
    if not (rows := results.read(path)):
        raise InputError(f"{path} has no results.")
    return rows


@click.group(context_settings=CONTEXT)
def main() -> None:
    """The study of which controller helps. `stylegan2ada-bmc sweep --config=experiments/NAME.toml` makes its runs."""


@main.command(cls=Command)
@click.argument("sweeps", nargs=-1, required=True, type=UserPath(exists=True, file_okay=False, path_type=Path))
@_results_flag
def collect(sweeps: tuple[Path, ...], path: Path) -> None:
    """Add the runs that have ended in SWEEPS, which are folders, to the results. A row that is there stays."""
    from .collection import rows_of

    known = {row.key for row in results.read(path)}
    found = {row.key: row for folder in sweeps for row in rows_of(folder)}
    new = [row for key, row in found.items() if key not in known]
    results.append(path, new)
    click.echo(f"Added {len(new)} runs to {path}, which already had the other {len(found) - len(new)}.")


@main.command(cls=Command)
@_results_flag
def tables(path: Path) -> None:
    """Remake the tables and the figure of docs/choosing.md."""
    from .figure import draw
    from .tables import PAGE, with_tables

    rows = _some_rows(path)
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8"), rows), encoding="utf-8")
    draw(rows).savefig(PAGE.with_name("study.png"), dpi=90)


if __name__ == "__main__":
    main()
