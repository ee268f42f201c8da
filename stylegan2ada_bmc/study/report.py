"""Gives a comparison out: a table in the terminal, a page, and the tables and figures for a paper."""

import logging
from pathlib import Path

from ..runtime.console import format_table
from ..storage.files import atomic_path
from ..storage.own_files import check_replaceable, is_own
from . import tables
from .charts import CHART_NAMES, charts_of, render
from .comparison import Comparison
from .latex import as_latex
from .page import as_page

log = logging.getLogger(__name__)

_TEXTS = {
    "comparison.csv": tables.as_csv,
    "comparison.html": as_page,
    "comparison.tex": as_latex,
    "comparison-curves.csv": tables.curves_as_csv,
}
_FIGURES = {f"comparison-{chart}.{kind}": (chart, kind) for chart in CHART_NAMES for kind in ("pdf", "svg")}


def check_report_place(outdir: Path, overwrite: bool) -> None:
    check_replaceable(outdir, [*_TEXTS, *_FIGURES], overwrite)


def write_report(comparison: Comparison, outdir: Path, overwrite: bool = False) -> None:
    check_report_place(outdir, overwrite)
    contents = _contents(comparison)
    for name, content in contents.items():
        with atomic_path(outdir / name) as partial:
            partial.write_bytes(content)
    for name in _FIGURES.keys() - contents.keys():
        if (outdir / name).exists() and is_own(outdir / name):
            (outdir / name).unlink()  # it would pass for a figure of this comparison
    lines = [tables.caption(comparison), "", format_table(*tables.table(comparison)), ""]
    if comparison.left_out:
        lines += [f"{tables.LEFT_OUT_TITLE}:", "", format_table(*tables.left_out_table(comparison)), ""]
    lines += comparison.notes
    lines.append(
        f"Wrote {outdir / 'comparison.html'}, and beside it the table (CSV, LaTeX) and the curves (CSV, PDF, SVG)."
    )
    log.info("\n".join(lines))


def _contents(comparison: Comparison) -> dict[str, bytes]:
    contents = {name: text_of(comparison).encode(errors="backslashreplace") for name, text_of in _TEXTS.items()}
    charts = charts_of(comparison)
    for name, (chart, kind) in _FIGURES.items():
        if chart in charts:
            contents[name] = render(charts[chart], comparison, kind)
    return contents
