"""Small results that the cache keeps between starts. One that is not exactly as it was written is ignored."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

from ..storage.files import atomic_path, cache_dir
from .source import Source

_WORTH_REMEMBERING = 1000


def path_for(kind: str, source: Source, *question: object) -> Path | None:
    """Where an answer about the source's files, as they are now, is kept. None if it is not worth keeping."""
    if len(source) < _WORTH_REMEMBERING or not (stamp := source.stamp()):
        return None
    key = hashlib.sha256(repr((stamp, question)).encode()).hexdigest()
    return cache_dir() / kind / f"{key}.json"


def recall(path: Path | None) -> Any:
    """What `remember` was given, or None."""
    if path is None:
        return None
    try:
        seal, _, text = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return json.loads(text) if seal == _seal(path, text) else None


def remember(path: Path | None, answer: Any) -> None:
    if path is None:
        return
    text = json.dumps(answer).encode()
    with contextlib.suppress(OSError), atomic_path(path) as partial:  # a cache that cannot be written only costs time
        partial.write_bytes(_seal(path, text) + b"\n" + text)


def _seal(path: Path, text: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + text).hexdigest().encode()
