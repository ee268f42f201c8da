"""A run's directory, and the names of the files in it."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from ..errors import InputError
from ..storage.files import atomic_path
from ..storage.records import OPTIONS_FILE


def check_outdir(outdir: Path) -> None:
    try:
        existing = next(path for path in (outdir, *outdir.absolute().parents) if path.exists() or path.is_symlink())
    except OSError as error:
        raise InputError(f"--outdir={outdir} cannot be used: {error.strerror}.") from error
    if not existing.is_dir():
        raise InputError(f"--outdir={outdir} cannot be used, because {existing} is not a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"--outdir={outdir} cannot be used, because {existing} is not writable.")


def next_run_directory(outdir: Path, name: str) -> Path:
    runs = [path.name for path in outdir.iterdir() if path.is_dir()] if outdir.is_dir() else []
    numbers = [int(match[0]) for run in runs if (match := re.match(r"[0-9]+", run))]
    return outdir / f"{max(numbers, default=-1) + 1:05d}-{name}"


def create_run_directory(outdir: Path, name: str, options: Callable[[Path], str]) -> Path:
    """Make it with its options already in it, so that a job that is killed at once can still be continued."""
    while True:
        path = next_run_directory(outdir, name)
        try:
            with atomic_path(path) as partial:
                partial.mkdir()
                (partial / OPTIONS_FILE).write_text(options(path))
        except OSError:
            if not path.is_dir():
                raise
        else:  # otherwise another job took the number first
            return path


def snapshot_tag(images: int, previous: int | None) -> str:
    """Return the kimg, and if the previous snapshot has that, the images beyond it. An x sorts after the dot."""
    kimg, rest = divmod(images, 1000)
    if previous is not None and previous // 1000 == kimg:
        return f"{kimg:06d}x{rest:03d}"
    return f"{kimg:06d}"


def snapshot_path(run_dir: Path, tag: str) -> Path:
    return run_dir / f"network-snapshot-{tag}.safetensors"


def grid_path(snapshot: Path) -> Path:
    """Return where the samples of that snapshot go."""
    return snapshot.with_name(f"fakes{snapshot.stem.removeprefix('network-snapshot-')}.png")
