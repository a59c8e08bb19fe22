"""Finds the header and the delimiter among the first lines of a delimited file."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from trenches.keys.column_names import normal_name

_DELIMITERS = ",\t;|"
_HIVE_DELIMITER = "\x01"
_MOST_TITLE_ROWS = 50
_NUMBER = re.compile(r"\s*[+-]?\d")


class FirstRow(NamedTuple):
    cells: list[str]
    delimiter: str
    lines_before: int
    lines_through: int
    has_title: bool
    """Whether the lines before it hold anything."""


def find_header(
    text: str, delimiter: str | None, expected: Collection[str], quotes: bool = True
) -> FirstRow | None:
    """Return the row that has the most of the `expected` column names.

    If none has any, return the widest row without numbers, since a title may stand above it. Failing
    that, or if no header is expected, return the first row, under the delimiter that cuts it most.
    """
    if not delimiter and _HIVE_DELIMITER in text.lstrip().partition("\n")[0]:
        # Hive's cells may hold any number of commas. Under a header, its names decide.
        delimiter = _DELIMITERS + _HIVE_DELIMITER if expected else _HIVE_DELIMITER
    delimiter = delimiter or "," + "".join(each for each in _DELIMITERS[1:] if each in text)
    candidates = [row for each in delimiter for row in _widening_rows(text, each, quotes)]

    def score(row: FirstRow) -> tuple[int, int, int, int]:
        named = len({normal_name(cell) for cell in row.cells} & set(expected))
        may_be_names = expected and not named and not any(map(_NUMBER.match, row.cells))
        filled = len(list(filter(str.strip, row.cells)))
        width = filled if may_be_names and filled > 1 else 0
        return named, width, 0 if named else -row.lines_before, len(row.cells)

    return max(candidates, key=score, default=None)


def _widening_rows(text: str, delimiter: str, quotes: bool) -> Iterator[FirstRow]:
    """Yield the possible headers: the rows that have more filled cells than every row above."""
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
    )
    lines_before = widest = 0
    try:
        for cells in itertools.islice(reader, _MOST_TITLE_ROWS):
            filled = len(list(filter(str.strip, cells))) if len(cells) > widest else 0
            if filled > widest:
                yield FirstRow(cells, delimiter, lines_before, reader.line_num, widest > 0)
                widest = filled
            lines_before = reader.line_num
    except csv.Error:  # A cell too long to be a name.
        return
