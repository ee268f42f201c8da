"""Gives a comparison out: a table in the terminal, a CSV and a page."""

import logging
from pathlib import Path

from ..console import format_table
from ..files import atomic_path
from . import tables
from .comparison import Comparison
from .page import as_page

log = logging.getLogger(__name__)


def write_report(comparison: Comparison, outdir: Path) -> None:
    for name, text in (("comparison.csv", tables.as_csv(comparison)), ("comparison.html", as_page(comparison))):
        with atomic_path(outdir / name) as partial:
            partial.write_bytes(text.encode(errors="backslashreplace"))
    written = f"Wrote {outdir / 'comparison.html'} and comparison.csv"
    log.info(
        "\n".join(
            [tables.caption(comparison), "", format_table(*tables.table(comparison)), "", *comparison.notes, written]
        )
    )
