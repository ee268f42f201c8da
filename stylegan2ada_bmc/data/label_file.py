"""Reads and writes dataset.json."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import IO, Any

from ..errors import InputError
from .samples import Window

NAME = "dataset.json"
MAX_DEPTH = 32
_PEEK = 2**20
_WINDOW = re.compile(rb'\s*\{\s*"window"\s*:\s*\[([-+.\deE\s]+),([-+.\deE\s]+)\]')


class Reader:
    """Streams the entries, because a parsed list of millions takes gigabytes."""

    def __init__(self, file: IO[bytes], origin: str) -> None:
        self._file = file
        self._origin = origin
        self.class_names: list[Any] = []  # whole once the entries have been read

    def entries(self) -> Iterator[list[Any]]:
        """Each [name, label]."""
        import ijson  # only a dataset.json needs it

        encoding = json.detect_encoding(self._file.read(4))
        self._file.seek(0)
        # Given more than `read`, ijson would go around the recoder.
        text = SimpleNamespace(read=codecs.EncodedFile(self._file, "utf-8", encoding).read)
        try:
            events = ijson.parse(self._shallow(ijson.basic_parse(text, use_float=True)))
            for entry in ijson.items(self._checked(events), "labels.item"):
                if not (isinstance(entry, list) and len(entry) == 2 and isinstance(entry[0], str)):
                    raise self._wrong_form()
                yield entry
        except (ijson.JSONError, UnicodeError) as error:
            raise self._invalid() from error

    def _shallow(self, events: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
        """Comes before ijson.parse, which keeps the whole path to each level."""
        depth = 0
        for event in events:
            if event[0] in ("start_array", "start_map"):
                depth += 1
                if depth > MAX_DEPTH:
                    raise self._too_deep()
            elif event[0] in ("end_array", "end_map"):
                depth -= 1
            yield event

    def _checked(self, events: Iterator[tuple[str, str, Any]]) -> Iterator[tuple[str, str, Any]]:
        for event in events:
            if event[:2] in (("", "start_array"), ("labels", "start_map"), ("labels", "string")):
                raise self._wrong_form()
            if event[0] == "class_names.item":
                self.class_names.append(event[2])
            yield event

    def _wrong_form(self) -> InputError:
        return InputError(f'{self._origin} must have the form {{"labels": [[name, label], ...]}}.')

    def _too_deep(self) -> InputError:
        return InputError(f"{self._origin} is nested more than {MAX_DEPTH} levels deep.")

    def _invalid(self) -> InputError:
        """With the standard library's complaint, which gives the line."""
        complaint = "it has a number that is not finite, or is too large"
        self._file.seek(0)
        try:
            json.loads(self._file.read())
        except RecursionError:
            return self._too_deep()
        except ValueError as error:
            complaint = str(error)
        return InputError(f"{self._origin} is not valid JSON: {complaint}.")


def seems_to_have_labels(file: IO[bytes]) -> bool:
    """A glance at the start, so that labels which go unused are neither parsed nor refused."""
    start = file.read(_PEEK)
    return re.search(r'"labels"\s*:\s*\[\s*\[', start.decode(json.detect_encoding(start), "ignore")) is not None


def window_in(file: IO[bytes]) -> Window | None:
    """Return the window that `text_of` put first, where it can be had without parsing the labels."""
    match = _WINDOW.match(file.read(256))
    if match and float(match[1]) < float(match[2]):
        return float(match[1]), float(match[2])
    return None


def text_of(
    entries: Iterable[tuple[str, Any]] | None, class_names: Sequence[str] = (), window: Window | None = None
) -> bytearray:
    """NVIDIA's tools read "labels" and ignore the rest."""
    text = bytearray(b"{")
    if window:
        text += f'"window": {json.dumps(window)}, '.encode()
    if entries is None:
        return text + b'"labels": null}'
    text += b'"labels": ['
    for entry in entries:
        text += f"{json.dumps(entry)}, ".encode()
    text[-2:] = b"]"
    if class_names:
        text += f', "class_names": {json.dumps(class_names)}'.encode()
    text += b"}"
    return text
