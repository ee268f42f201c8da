"""failures.jsonl: a line for each failure that a run has noticed."""

from pathlib import Path

from ..config.rescues import Setback
from ..storage.records import FAILURES_FILE, append_record, read_records


def recorded(run_dir: Path) -> list[Setback]:
    return [Setback.model_validate(line) for line in read_records(run_dir / FAILURES_FILE)]


def record(run_dir: Path, setback: Setback) -> bool:
    """Return whether it is new. A continued run hears its latest scores again."""
    if setback in recorded(run_dir):
        return False
    append_record(run_dir / FAILURES_FILE, setback.model_dump_json())
    return True
