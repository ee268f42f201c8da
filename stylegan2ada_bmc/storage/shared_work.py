"""Lets any number of workers, which know of each other only through a folder, share a list of jobs."""

import errno
import fcntl
import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import Any, Self

log = logging.getLogger(__name__)

LOCK_FILE = ".sweep.lock"


class Progress(Enum):
    TO_DO = auto()
    BUSY = auto()  # with a process that is none of the workers
    DONE = auto()


def job_name(description: Any) -> str:
    """Return a short name for a JSON value. A preset's 10 and a flag's 10.0 are one value."""
    text = json.dumps(json.loads(json.dumps(description), parse_int=float), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


class SharedWork:
    """Each lock is a byte of one empty file. It ends with its process, and forked helpers do not inherit it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.left_to_others = 0
        self.is_last = False
        self._has_warned = False

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file = (self.folder / LOCK_FILE).open("a")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @contextmanager
    def alone(self, purpose: str = "changing the folder") -> Iterator[None]:
        """Wait until no other worker is in a block of that purpose, and keep them out of it."""
        self._lock(purpose, fcntl.LOCK_EX)
        try:
            yield
        finally:
            self._lock(purpose, fcntl.LOCK_UN)

    def take(self, jobs: Iterable[str], progress_of: Callable[[str], Progress]) -> Iterator[str]:
        """Yield each job that falls to this worker, which holds it until it asks for the next. Then set `is_last`.

        Giving one job up and looking for another are a single step. So of two workers that finish together, the first
        still sees the second at work, and only the second is the last.
        """
        waiting = dict.fromkeys(jobs)
        ending = job_name(sorted(waiting))
        held = None
        while True:
            with self.alone():
                if held:
                    self._lock(held, fcntl.LOCK_UN)
                held = self._take_one(waiting, progress_of)
                if held is None:
                    self.left_to_others = len(waiting)
                    self.is_last = not waiting and self._lock(ending, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return
            yield held

    def farewell(self) -> str:
        """Return what a worker that is not the last has to say."""
        if self.left_to_others:
            return "Other workers have all that is left. The last to finish writes the report."
        return "Every run is done, and another worker is writing the report."

    def _take_one(self, waiting: dict[str, None], progress_of: Callable[[str], Progress]) -> str | None:
        for job in list(waiting):
            if not self._lock(job, fcntl.LOCK_EX | fcntl.LOCK_NB):
                continue
            progress = progress_of(job)
            if progress is not Progress.BUSY:
                del waiting[job]
            if progress is Progress.TO_DO:
                return job
            self._lock(job, fcntl.LOCK_UN)
        return None

    def _lock(self, name: str, operation: int) -> bool:
        """Return False if another process has that lock."""
        byte = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        try:
            fcntl.lockf(self._file, operation, 1, byte)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return False
            if not self._has_warned:
                log.warning(f"This file system has no locks, so start only one worker in {self.folder}.")
            self._has_warned = True
        return True
