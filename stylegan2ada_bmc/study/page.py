"""A comparison as one HTML page, with its pictures inside and no script."""

import base64
import contextlib
import io
import re
from html import escape

from PIL import Image

from ..config.shape import Size
from ..data import pictures
from . import tables
from .charts import charts_of, colour, render
from .comparison import Comparison, Setting

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1f23; max-width: 80rem; margin: 2rem auto; padding: 0 1rem }
.scrolls { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .4rem .6rem; border-bottom: 1px solid #d8dce0 }
td:not(:first-child, :last-child) { white-space: nowrap }
td:first-child, figcaption { overflow-wrap: anywhere; min-width: 12rem }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .4em; border-radius: 2px }
.pictures { display: grid; grid-template-columns: repeat(auto-fill, minmax(21rem, 1fr)); gap: 1rem }
figure { margin: 0 } img { width: 100% }
.samples img { image-rendering: pixelated; background: repeating-conic-gradient(#ccc 0 25%, #fff 0 50%) 0 0/16px 16px }
dt { font-weight: 600 } dd { margin: 0 0 .4rem }
"""
_TERMS = {
    "difference": "The mean over seeds of a run's score minus the baseline's with the same seed, and Student's 95% "
    "interval. If the interval includes zero, the difference is within noise.",
    "oscillation": "The range of the score over the last seventh of the run, or over its last two evaluations if that "
    "is longer.",
    "shift": "The shifting difference: the root mean square change of G's pixels in one iteration, over that stretch.",
    "kimg to a score": "The first evaluation at that score or better, averaged over the runs that get there.",
}
_CELLS_SHOWN, _PIXELS_SHOWN = 8, 512


def _key(index: int) -> str:
    return f'<span class="key" style="background:{colour(index)}"></span>'


def _figure(png: bytes, caption: str, key: str = "") -> str:
    source = "data:image/png;base64," + base64.b64encode(png).decode()
    return (
        f'<figure><img alt="{escape(caption)}" src="{source}"><figcaption>{key}{escape(caption)}</figcaption></figure>'
    )


def _corner(grid: Image.Image, cell: Size) -> Image.Image:
    """Return as many whole pictures across as down, in their own proportions."""
    cells = max(1, min(_CELLS_SHOWN, grid.width // cell.width, grid.height // cell.height))
    corner = grid.crop((0, 0, min(cells * cell.width, grid.width), min(cells * cell.height, grid.height)))
    corner.thumbnail((_PIXELS_SHOWN, _PIXELS_SHOWN))
    return corner


def _samples(setting: Setting, key: str) -> str:
    """Return a figure with the corner of the first seed's grid at the compared snapshot, or the last before it."""
    if not setting.measures:
        return ""
    run = next(run for run in setting.runs if run.seed == min(setting.measures))
    kimg = setting.measures[run.seed].kimg
    tags = {path: re.fullmatch(r"fakes(\d+)(?:x(\d{3}))?", path.stem) for path in run.path.glob("fakes*.png")}
    within = sorted(path for path, tag in tags.items() if tag and int(tag[1]) + int(tag[2] or 0) / 1000 <= kimg + 1e-9)
    for path in within[-1:]:
        with (
            contextlib.suppress(pictures.Unreadable),
            pictures.reading(str(path)),
            Image.open(path, formats=["PNG"]) as grid,
        ):
            png = io.BytesIO()
            _corner(grid, run.size).save(png, "PNG")
            return _figure(png.getvalue(), f"{setting.name}, seed {run.seed}", key)
    return ""


def _table(headings: list[str], rows: list[list[str]], with_keys: bool) -> str:
    lines = ["".join(f"<th>{escape(heading)}</th>" for heading in headings)]
    for index, row in enumerate(rows):
        key = _key(index) if with_keys else ""
        lines.append(f"<td>{key}{'</td><td>'.join(map(escape, row))}</td>")
    return f'<div class="scrolls"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'


def _left_out(comparison: Comparison) -> str:
    if not comparison.left_out:
        return ""
    return f"<h2>{tables.LEFT_OUT_TITLE}</h2>{_table(*tables.left_out_table(comparison), with_keys=False)}"


def _settings(comparison: Comparison) -> str:
    entries = []
    for index, setting in enumerate(comparison.settings):
        entries.append(f"<dt>{_key(index)}{escape(setting.name)}</dt>")
        if setting.differences not in ("", setting.name):
            entries.append(f"<dd>{escape(setting.differences)}</dd>")
        entries.append(f"<dd>{escape(', '.join(run.path.name for run in setting.runs))}</dd>")
    return f"<dl>{''.join(entries)}</dl>"


def as_page(comparison: Comparison) -> str:
    metric = comparison.metric
    charts = [
        _figure(render(chart, comparison, "png"), f"{chart.up} against {chart.across}")
        for chart in charts_of(comparison).values()
    ]
    grids = [_samples(setting, _key(index)) for index, setting in enumerate(comparison.settings)]
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Comparison by {escape(metric)}</title><style>{_STYLE}</style>
<h1>Comparison by {escape(metric)}</h1>
<p>{escape(tables.caption(comparison))}</p>
{_table(*tables.table(comparison), with_keys=True)}
{"".join(f"<p>{escape(note)}</p>" for note in comparison.notes)}
{_left_out(comparison)}
<h2>Curves</h2><p>Thin lines are runs. Bold lines are means over seeds, in a band of one standard deviation.
The upright line is where the runs are compared.</p>
<div class="pictures">{"".join(charts)}</div>
<h2>Samples</h2><div class="pictures samples">{"".join(grids)}</div>
<h2>Settings</h2>{_settings(comparison)}
<h2>Terms</h2><dl>{"".join(f"<dt>{term}</dt><dd>{escape(meaning)}</dd>" for term, meaning in _TERMS.items())}</dl>
</html>
"""
