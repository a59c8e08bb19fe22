"""What a verb of `trenches signals` prints, as JSON and for people."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from trenches.output.terminal import aligned


class Answer(NamedTuple):
    facts: dict[str, Any]
    text: str
    has_failed: bool = False


def as_table(rows: Iterable[Mapping[str, Any]], columns: list[str], if_none: str) -> str:
    def cell(value: Any) -> str:
        return ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)

    lines = [[cell(row[column]) for column in columns] for row in rows]
    return aligned([[column.capitalize() for column in columns], *lines]) if lines else if_none
