"""Rows given as dicts."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trenches.errors import DataError, quoted
from trenches.readers.block import Block, Header, folded
from trenches.readers.chunks import Chunks
from trenches.readers.lines import read_lines
from trenches.readers.request import Request
from trenches.readers.sources import Source
from trenches.readers.tables import rows_in_block

DICTS = "the dicts"
LISTS = (list, tuple, set, frozenset, np.ndarray)

Row = Mapping[Any, Any]


class Dicts(Source):
    name = DICTS
    is_in_memory = True

    def __init__(self, rows: Sequence[Row]) -> None:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, Mapping):
                raise DataError(f"{DICTS}, row {number}: {type(row).__name__} is not a dict.")
        self._rows, self.size = rows, len(rows)

    def blocks(self, request: Request) -> Iterator[Block]:
        if request.sparse:
            lines = "\n".join(_line(row, number) for number, row in enumerate(self._rows, 1))
            text = io.BytesIO(lines.encode("utf-8", "backslashreplace"))
            yield from read_lines(Chunks(text.readinto, DICTS, "utf-8"), DICTS, "vw")
            return
        spellings: dict[str, list[Any]] = {}
        for key in dict.fromkeys(key for row in self._rows for key in row):
            spellings.setdefault(folded(str(key)), []).append(key)
        header = Header([str(keys[0]) for keys in spellings.values()], DICTS, is_open=True)
        step = rows_in_block(len(spellings))
        for start in range(0, self.size, step):
            rows = self._rows[start : start + step]
            arrays = {i: _column(rows, keys) for i, keys in enumerate(spellings.values())}
            yield Block(header, np.arange(len(rows)) + start + 1, arrays=arrays)


def _column(rows: Sequence[Row], keys: list[Any]) -> pa.Array:
    first, *others = keys
    values = [row.get(first) for row in rows]
    for key in others:
        if any(key in row and value is not None for row, value in zip(rows, values, strict=True)):
            raise DataError(f"{DICTS}: {key!r} and {first!r} are one column, given twice in a row.")
        values = [row.get(key, value) for row, value in zip(rows, values, strict=True)]
    try:
        return _array(values)
    except (pa.ArrowException, UnicodeError, OverflowError, TypeError) as error:
        raise DataError(f"{DICTS}, column {quoted(str(first))}: cannot be read: {error}") from None


def _array(values: list[Any]) -> pa.Array:
    """Values of one type as that type, and values of several as text."""
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(each, LISTS) for each in types):
        lists = [_items(value) for value in values]
        offsets = np.cumsum([0, *map(len, lists)], dtype=np.int32)
        return pa.ListArray.from_arrays(offsets, _array([item for each in lists for item in each]))
    if len(types) <= 1 and not (
        int in types and max(map(abs, filter(None, values)), default=0) >> 63
    ):
        return pa.array(values, from_pandas=True)
    return pa.array([_text(value) for value in values], pa.string())


def _items(value: Any) -> list[Any]:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, LISTS):
        return list(value)
    return (_text(value) or "").split()


def _text(value: Any) -> str | None:
    if isinstance(value, Mapping):
        raise TypeError("a dict inside a dict is not a feature")
    if value is None or isinstance(value, str | int | float | np.number):
        return None if value is None else str(value)
    return pa.array([value], from_pandas=True).cast(pa.string())[0].as_py()


def _line(row: Row, number: int) -> str:
    """Vowpal Wabbit text, from a dict of namespaces, each with its text, list or dict."""

    def checked(text: Any, forbidden: str) -> str:
        if any(character in str(text) for character in forbidden):
            raise DataError(
                f"{DICTS}, row {number}: {quoted(str(text))} has a blank, colon or bar where a "
                "model of sparse text allows none."
            )
        return str(text)

    line, in_word = "", " \t\r\n|"
    for space, features in row.items():
        if isinstance(features, Mapping):
            words = [
                f"{checked(name, in_word + ':')}:{checked(+v if isinstance(v, bool) else v, in_word)}"
                for name, v in features.items()
                if v is not None
            ]
        elif isinstance(features, LISTS):
            words = [checked(word, in_word) for word in _items(features)]
        else:
            words = [] if features is None else [checked(features, "\r\n|")]
        line += f"|{checked(space, in_word + ':')} {' '.join(words)} "
    return line or "|"
