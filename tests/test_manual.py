"""The manual as a reader meets it: its Python examples run, its links lead somewhere, and its tables end."""

import re
import shutil
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from golden import REPO
from helpers import last_snapshot, train

PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", *sorted((REPO / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page: Path) -> list:
    from markdown_it import MarkdownIt  # the GPU check collects this file on machines that lack it

    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub gives the page's headings."""
    parsed, found, repeats = tokens(page), set(), Counter()
    for index, token in enumerate(parsed):
        if token.type == "heading_open":
            words = "".join(child.content for child in parsed[index + 1].children)
            anchor = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
            found.add(f"{anchor}-{repeats[anchor]}" if repeats[anchor] else anchor)
            repeats[anchor] += 1
    return found


def local_links(page: Path) -> list[str]:
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [child.attrs["href"] for child in inline if child.type == "link_open"]
    targets += [child.attrs["src"] for child in inline if child.type == "image"]
    return [unquote(target) for target in targets if not urlsplit(target).scheme]


def broken_links(page: Path) -> list[str]:
    broken = []
    for link in local_links(page):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def swallowed_lines(page: Path) -> list[str]:
    """Return the prose that renders as a table's row, for want of a blank line before it."""
    lines = page.read_text(encoding="utf-8").splitlines()
    rows = [lines[token.map[0]] for token in tokens(page) if token.type == "tr_open"]
    return [row for row in rows if not row.startswith("|")]


@each_page
def test_links_and_anchors_resolve(page):
    assert broken_links(page) == []


@each_page
def test_no_table_swallows_the_text_after_it(page):
    assert swallowed_lines(page) == []


def test_the_checks_find_a_faulty_pages_faults(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# NF's `λ`, in 0.2\n\n```sh\n# comment\n```\n\n"
        "[good](#nfs-λ-in-02) [code](page.md#comment) [gone](gone.md) ![gone](gone.png)\n\n"
        "| A |\n|---|\n| [in a cell](#nowhere) |\nProse.\n",
        encoding="utf-8",
    )
    assert broken_links(page) == ["page.md#comment", "gone.md", "#nowhere", "gone.png"]
    assert swallowed_lines(page) == ["Prose."]


def test_the_readme_leads_to_every_page():
    linked = {REPO / link for link in local_links(REPO / "README.md")}
    assert set((REPO / "docs").glob("*.md")) - linked == set()


def test_the_python_examples_run(pictures, tmp_path, monkeypatch):
    """A page's examples run in order and share their names, beside a snapshot named as the demo's last."""
    shutil.copy(last_snapshot(train(pictures, tmp_path / "runs")), tmp_path / "network-snapshot-000032.safetensors")
    monkeypatch.chdir(tmp_path)
    names = {page.name: {"__name__": "__main__"} for page in PAGES}
    for page in PAGES:
        for token in tokens(page):
            if token.type == "fence" and token.info in ("python", "py"):
                source = "\n" * (token.map[0] + 1) + token.content  # so that a traceback has the page's line numbers
                exec(compile(source, page, "exec"), names[page.name])
    images = names["using.md"]["images"]
    assert images.shape == (4, 3, 16, 16)
    assert images.isfinite().all()
