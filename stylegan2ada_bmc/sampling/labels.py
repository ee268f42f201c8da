"""Turns what a user gives as --class into labels: class numbers, names, or vectors."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, Self

from ..errors import InputError

log = logging.getLogger(__name__)

_NAMES_LISTED = 12
_NUMBERS = re.compile(r"(\d{1,10})(?:\s*-\s*(\d{1,10}))?", re.ASCII)


@dataclass(frozen=True)
class Label:
    values: tuple[float, ...]
    number: int | None = None  # if it is a class


NO_LABEL = Label(())


@dataclass(frozen=True)
class Labelling:
    """How a network's labels are meant."""

    width: int
    kind: Literal["classes", "vectors", "unknown"] = "unknown"  # NVIDIA's pickles do not say
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, width: int, options: Mapping[str, Any]) -> Self:
        """A run records its class names, which may be none, and their counts only if its labels are classes."""
        names = options.get("class_names")
        if isinstance(names, list) and len(names) == width:
            return cls(width, "classes", tuple(map(str, names)))
        if options.get("class_counts"):
            return cls(width, "classes")
        return cls(width, "vectors" if names == [] else "unknown")

    def advice(self) -> str:
        if self.kind == "vectors":
            return f"This network was trained on vectors: give --class as {self.width} number(s), with commas between"
        advice = f"This network is conditional: give --class, from 0 to {self.width - 1}"
        if self.names:
            advice += f", or one of the names {', '.join(self.names[:_NAMES_LISTED])}"
        if len(self.names) > _NAMES_LISTED:
            advice += f" and {len(self.names) - _NAMES_LISTED} more"
        return advice

    def of_class(self, number: int) -> Label:
        return Label(tuple(float(index == number) for index in range(self.width)), number)

    def parse(self, wanted: Any) -> list[Label]:
        """Read a text as --class takes it, a number, an array with a vector in each row, or a list of these."""
        if isinstance(wanted, str):
            return self._parse_text(wanted)
        if isinstance(wanted, Real):
            return self._parse_text(str(wanted))
        if hasattr(wanted, "tolist"):
            return self.parse(wanted.tolist())
        if not isinstance(wanted, list | tuple | range):
            raise InputError(f"A class is a number, a name or a vector, and not a {type(wanted).__name__}.")
        if _are_numbers(wanted):
            return self._parse_text(_joined(wanted))
        entries = [f"[{_joined(entry)}]" if _are_numbers(entry) else entry for entry in wanted]
        return [label for entry in entries for label in self.parse(entry)]

    def _parse_text(self, text: str) -> list[Label]:
        if text in self.names:
            return [self.of_class(number) for number in self._numbers_in(text)]
        vector = self._vector(text)
        if self.kind == "vectors" or text.startswith("["):
            if vector is None:
                raise InputError(f"--class={text} is not a vector of {self.width} finite number(s). {self.advice()}.")
            return [vector]
        parts = [self._numbers_in(part.strip()) for part in text.split(",")]
        if self.kind == "unknown" and vector is not None and (self.width > 1 or not all(parts)):
            if not all(parts):
                return [vector]
            raise InputError(
                f"--class={text} could be a vector or several classes, and this network does not say which it takes: "
                f"write --class='[{text}]' for the vector, or give --class once for each class."
            )
        if not all(parts):
            raise InputError(f"--class={text} is not among the classes. {self.advice()}.")
        return [self.of_class(number) for numbers in parts for number in numbers]

    def _numbers_in(self, part: str) -> list[int]:
        """Return the classes that a name, a number, a range or `all` stands for. There may be none."""
        match = _NUMBERS.fullmatch(part)
        is_class_number = match is not None and match[2] is None and int(part) < self.width
        if part in self.names:
            named = self.names.index(part)
            if not is_class_number:
                return [named]
            if named != int(part):
                log.warning(
                    f"--class={part} is read as a number: that class is named {self.names[int(part)]}. "
                    f"The class named {part} has the number {named}."
                )
        if part == "all":
            return list(range(self.width))
        if match and (last := int(match[2] or match[1])) < self.width:
            return list(range(int(match[1]), last + 1))
        return []

    def _vector(self, text: str) -> Label | None:
        try:
            values = tuple(map(float, text.removeprefix("[").removesuffix("]").split(",")))
        except ValueError:
            return None
        return Label(values) if len(values) == self.width and all(map(math.isfinite, values)) else None


def _are_numbers(entry: object) -> bool:
    return isinstance(entry, list | tuple | range) and len(entry) > 0 and all(isinstance(x, Real) for x in entry)


def _joined(numbers: Any) -> str:
    return ",".join(map(str, numbers))
