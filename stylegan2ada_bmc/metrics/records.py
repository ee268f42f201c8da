"""Reads the logs of a run, ours or upstream's. Nothing here needs torch."""

import json
from pathlib import Path
from typing import Any

from ..errors import InputError


def read_records(path: Path) -> list[dict[str, Any]]:
    """The objects of a .jsonl file. A last line that a job is still writing, or never finished, is left out."""
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    records = []
    for number, line in enumerate(lines, 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except ValueError as error:
            if line.endswith(b"\n"):
                raise InputError(f"Line {number} of {path} is not JSON.") from error
    return records
