"""Settings from a file: TOML, JSON, or a run's own options. Nothing that a file names is imported."""

import json
import tomllib
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..storage.records import OPTIONS_FILE
from .settings import Settings
from .stored_run import read_run

MAX_BYTES = 2**20


def read_table(path: Path) -> dict[str, Any]:
    """Return the keys and values of a .json file, or else of a TOML one."""
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is too large for a file of settings, which has at most 1 MiB.")
    is_json = path.suffix.lower() == ".json"
    try:
        table = json.loads(path.read_bytes()) if is_json else tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not {'JSON' if is_json else 'TOML in UTF-8'} ({error}).") from error
    if not isinstance(table, dict):
        raise InputError(f"{path} holds no keys and values.")
    return table


def settings_in(table: dict[str, Any], source: Path) -> Settings:
    if "controller" in table:
        raise InputError(f"{source} names code, which only the command line may: give --controller there.")
    try:
        return Settings(**table)
    except InputError as error:
        raise InputError(f"In {source}: {error}") from None


def read_settings(path: Path) -> Settings:
    """`path` is a file of settings, or a run directory or its options."""
    if path.is_dir() or path.name == OPTIONS_FILE:
        run_dir = path if path.is_dir() else path.parent
        try:
            return read_run(run_dir).settings_to_repeat()
        except InputError as error:
            raise InputError(f"--config={path} holds no settings that this release can repeat.") from error
    return settings_in(read_table(path), path)
