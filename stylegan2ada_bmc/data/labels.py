"""Labels for picture files: from dataset.json, or from the names of their folders."""

import json
import math
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from .source import Labels

MAX_CLASSES = 100_000


def from_json(text: bytes, origin: str, names: Iterable[str]) -> Labels | None:
    """`names` are the pictures' paths from the folder that holds the file."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid JSON: {error}.") from error
    entries = document.get("labels") if isinstance(document, dict) else document
    if entries is None:
        return None
    if isinstance(entries, dict):
        entries = [list(pair) for pair in entries.items()]
    if not isinstance(entries, list) or not all(map(_is_entry, entries)):
        raise InputError(f'{origin} must have the form {{"labels": [[name, label], ...]}}.')
    by_name: dict[str, Any] = {}
    for name, label in entries:
        if by_name.setdefault(_canonical(name), label) != label:
            raise InputError(f"{origin} gives {name} two different labels.")
    return _encode([(name, by_name.get(_canonical(name))) for name in names], origin)


def from_folders(names: Iterable[str], origin: str) -> Labels | None:
    """The class is the first folder in which the pictures' paths differ."""
    names = list(names)
    shared = len(posixpath.commonprefix([names[0], names[-1]]).rpartition("/")[0])  # the names are sorted
    parts = [name[shared:].lstrip("/").partition("/") for name in names]
    if not any(slash for _, slash, _ in parts):
        return None
    folders = [unicodedata.normalize("NFC", folder) if slash else None for folder, slash, _ in parts]
    return _encode(list(zip(names, folders, strict=True)), origin)


def _is_entry(entry: object) -> bool:
    return isinstance(entry, list) and len(entry) == 2 and isinstance(entry[0], str)


def _canonical(name: str) -> str:
    """One spelling for a path as Windows, macOS and Linux write it."""
    return posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))


def _encode(pairs: Sequence[tuple[str, Any]], origin: str) -> Labels:
    given = [label for _, label in pairs if label is not None]
    if given and isinstance(given[0], list):
        width = len(given[0])
        rows = [[math.nan] * width if label is None else _vector(name, label, width, origin) for name, label in pairs]
        return Labels(np.array(rows, np.float32), origin)
    if all(isinstance(label, str) for label in given) and not all(map(_spells_number, given)):
        class_names = tuple(sorted(set(given)))
        numbers = {label: number for number, label in enumerate(class_names)}
        return Labels(np.array([numbers.get(label, -1) for _, label in pairs], np.int64), origin, class_names)
    classes = [-1 if label is None else _class_number(name, label, origin) for name, label in pairs]
    return Labels(np.array(classes, np.int64), origin)


def _spells_number(label: str) -> bool:
    return re.fullmatch(r"\s*-?[0-9]{1,18}(\.[0-9]+)?\s*", label) is not None


def _class_number(name: str, label: Any, origin: str) -> int:
    number = float(label) if isinstance(label, str) and _spells_number(label) else label
    if not (isinstance(number, int | float) and 0 <= number < MAX_CLASSES and number == int(number)):
        raise InputError(
            f"{origin} gives {name} the label {label!r}, but classes are whole numbers from 0 to {MAX_CLASSES - 1}."
        )
    return int(number)


def _vector(name: str, label: Any, width: int, origin: str) -> list[float]:
    fits = isinstance(label, list) and len(label) == width > 0
    if not (fits and all(isinstance(value, int | float) and abs(value) < 1e38 for value in label)):
        raise InputError(f"{origin} gives {name} a label that is not a list of {width or 'some'} finite numbers.")
    return label
