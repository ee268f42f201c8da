"""The check's report, which is whole after every step, in case the machine is taken away."""

import re
import shlex
import sys
from pathlib import Path

import click

from stylegan2ada_bmc.storage.files import atomic_path
from stylegan2ada_bmc.storage.own_files import check_replaceable

from .packages import ROOT
from .running import CUT_SHORT, FAILED, NOT_REACHED, PASSED, Outcome

LEFT_OUT = "left out"
_EXCERPT = 4000  # characters


class Report:
    def __init__(self, outdir: Path, heading: str, overwrite: bool = False) -> None:
        self.path = outdir / "report.md"
        self.log = outdir / "output.txt"
        self.heading = heading
        self.outcomes: list[Outcome] = []
        check_replaceable(outdir, [self.path.name, self.log.name], overwrite)
        self._write()

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self._write()
        click.echo(_title(outcome))
        if outcome.verdict not in (PASSED, NOT_REACHED):
            for line in outcome.output.strip().splitlines()[-4:]:
                click.echo(f"    {line[:200]}")

    def names(self, *verdicts: str) -> list[str]:
        return [outcome.step.name for outcome in self.outcomes if outcome.verdict in verdicts]

    @property
    def has_passed(self) -> bool:
        return bool(self.names(PASSED)) and not self.names(FAILED, CUT_SHORT, NOT_REACHED)

    def conclusion(self) -> str:
        sentences = [f"{len(self.names(PASSED))} of {len(self.outcomes)} steps passed."]
        if failed := self.names(FAILED):
            sentences.append(f"Failed: {', '.join(failed)}.")
        if unfinished := self.names(CUT_SHORT, NOT_REACHED):
            sentences.append(f"Time ran out: run the check again with --steps={','.join(unfinished)}.")
        return " ".join(sentences)

    def _write(self) -> None:
        rows = [f"| {each.step.name} | {each.verdict} | {each.seconds:.0f} |" for each in self.outcomes]
        table = "\n".join(["| Step | Verdict | Seconds |", "|---|---|---|", *rows])
        sections = [f"## {_title(each)}\n\n~~~\n{_transcript(each, _EXCERPT)}\n~~~" for each in self.outcomes]
        report = "\n\n".join(["# GPU check", self.heading, table, *sections]) + "\n"
        log = "".join(f"==== {_title(each)}\n{_transcript(each)}\n\n" for each in self.outcomes)
        for path, text in ((self.path, report), (self.log, log)):
            with atomic_path(path) as partial:
                partial.write_text(text, "utf-8")


def _without_own_folders(text: str) -> str:
    """A report gets shared, and these folders name the user."""
    stand_ins = {sys.executable: "python", sys.prefix: "$PREFIX", str(ROOT): ".", str(Path.home()): "~"}
    for folder in sorted(stand_ins, key=len, reverse=True):
        text = re.sub(rf"(?<![\w./]){re.escape(folder)}(?![\w-])", stand_ins[folder], text)
    return text


def _title(outcome: Outcome) -> str:
    return f"{outcome.step.name}: {outcome.verdict}, {outcome.seconds:.0f} s"


def _transcript(outcome: Outcome, limit: int | None = None) -> str:
    output = _without_own_folders(outcome.output.strip())
    if limit and len(output) > limit:
        output = f"[the start is in output.txt]\n{output[-limit:]}"
    return f"$ {_without_own_folders(shlex.join(outcome.step.command))}\n{output}"
