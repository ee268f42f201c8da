"""The two papers' small experiments. Each ends in a Result."""

from typing import Any, NamedTuple


class Result(NamedTuple):
    text: str  # a table, and what it means
    data: dict[str, Any]  # for --json
    figure: Any  # matplotlib's
