"""Crosses are spelled with colons, and a column's own name may have one too."""

from collections.abc import Callable, Sequence


def rejoined(parts: Sequence[str], is_column: Callable[[str], bool]) -> tuple[str, ...]:
    """Return the parts of a cross, with those joined again that only together name a column."""
    found, start = [], 0
    while not all(map(is_column, parts[start:])):
        ends = range(len(parts), start, -1)
        end = next((end for end in ends if is_column(":".join(parts[start:end]))), start + 1)
        found.append(":".join(parts[start:end]))
        start = end
    return (*found, *parts[start:])
