"""Winds a run's logs back to the state from which it continues."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..storage.files import atomic_path, remove_partial
from ..storage.records import FAILURES_FILE, read_records


def rewind(run_dir: Path, tick: int, images: int) -> None:
    """Forget what was logged after the state, since it is about to be logged again."""
    for partial in (*run_dir.glob(".*.partial"), *run_dir.glob(".tmp??????")):  # ours, and safetensors' own
        remove_partial(partial)
    _keep_records(run_dir / "stats.jsonl", lambda record: record["Progress/tick"]["mean"] < tick)
    _keep_records(run_dir / FAILURES_FILE, lambda record: record["noticed_at"] <= images)
    for path in run_dir.glob("metric-*.jsonl"):
        _keep_records(path, lambda record: round(1000 * (record.get("kimg") or 0)) <= images)
    if (run_dir / "log.txt").exists():
        lines = (run_dir / "log.txt").read_bytes().splitlines()
        _rewrite(run_dir / "log.txt", [line for line in lines if _tick_of(line) < tick])


def _tick_of(line: bytes) -> int:
    match = re.match(rb"tick (\d+) ", line)
    return int(match[1]) if match else -1


def _keep_records(path: Path, keep: Callable[[dict[str, Any]], bool]) -> None:
    if path.exists():
        _rewrite(path, [json.dumps(record).encode() for record in read_records(path) if keep(record)])


def _rewrite(path: Path, lines: list[bytes]) -> None:
    content = b"".join(line + b"\n" for line in lines)
    if content != path.read_bytes():
        with atomic_path(path) as partial:
            partial.write_bytes(content)
