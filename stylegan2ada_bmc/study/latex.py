"""A comparison's table as LaTeX, to be \\input into a paper."""

import re
import unicodedata

from ..storage.own_files import LATEX_HEADER
from . import tables
from .comparison import Comparison

_ESCAPES = {char: "\\" + char for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    # At the start of a row, these would be read as part of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escape(text: str) -> str:
    """Return LaTeX that prints the text, with any engine. What pdfLaTeX has no glyph for is spelt as in Python."""
    escaped = "".join(map(_escape_character, unicodedata.normalize("NFC", text)))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # pairs of these are ligatures


def _escape_character(char: str) -> str:
    if char in _ESCAPES:
        return _ESCAPES[char]
    if char.isascii() and char.isprintable():
        return char
    letter, *accents = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return escape(ascii(char)[1:-1])


def _cell(heading: str, text: str) -> str:
    if heading in ("setting", "verdict"):
        return escape(text)
    return re.sub(r"-(?=\d)", "$-$", escape(text))


def _tabular(headings: list[str], rows: list[dict[str, str]]) -> list[str]:
    wrapping = r">{\raggedright\arraybackslash}X"
    columns = "".join(wrapping if heading in ("setting", "verdict") else "r" for heading in headings)
    return [
        rf"\begin{{tabularx}}{{\linewidth}}{{@{{}}{columns}@{{}}}}",
        r"\toprule",
        " & ".join(map(escape, headings)) + r" \\",
        r"\midrule",
        *(" & ".join(_cell(heading, row[heading]) for heading in headings) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabularx}",
    ]


def as_latex(comparison: Comparison) -> str:
    """Return one float. The table is too wide for a page, so the scores stand above the other measures."""
    headings, cells = tables.table(comparison)
    rows = [dict(zip(headings, row, strict=True)) for row in cells]
    scores, others = headings.index("mean ± sd"), headings.index("oscillation")
    notes = list(comparison.notes)
    if comparison.left_out:
        notes.append(f"Runs left out as unfinished or without a score: {len(comparison.left_out)}.")
    lines = [
        LATEX_HEADER,
        r"% Needs \usepackage{booktabs,tabularx}.",
        r"\begin{table*}",
        rf"\caption{{{escape(' '.join([tables.caption(comparison), *notes]))}}}",
        r"\smallskip\footnotesize\setlength{\tabcolsep}{4pt}",
        *_tabular(["setting", *headings[scores:others], "verdict"], rows),
        r"\par\medskip",
        *_tabular(["setting", "seeds", *headings[others:-1]], rows),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
