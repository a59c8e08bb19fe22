"""Rows given as dicts."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trenches.errors import DataError, Place, quoted
from trenches.keys.column_names import normal_name
from trenches.readers.block import Block, Header
from trenches.readers.chunks import Chunks
from trenches.readers.formats.sparse import read_lines
from trenches.readers.objects import LISTS, array_of, items_of, large_floats, nested_array
from trenches.readers.request import Request
from trenches.readers.sources.source import Source
from trenches.readers.tables import rows_in_block

DICTS = "the dicts"

Row = Mapping[Any, Any]


class Dicts(Source):
    name = DICTS
    is_in_memory = True

    def __init__(self, rows: Sequence[Row]) -> None:
        for number, row in enumerate(rows, 1):
            if type(row) is not dict and not isinstance(row, Mapping):
                raise DataError(f"{type(row).__name__} is not a dict.", place=_place(number))
        self.rows, self.size = rows, len(rows)

    def blocks(self, request: Request) -> Iterator[Block]:
        if request.sparse:
            lines = "\n".join(as_line(row, number) for number, row in enumerate(self.rows, 1))
            text = io.BytesIO(lines.encode("utf-8", "backslashreplace"))
            yield from read_lines(Chunks(text.readinto, DICTS, "utf-8"), DICTS, "vw", request.pool)
            return
        keys_by_name: dict[str, list[Any]] = {}
        for key in dict.fromkeys(key for row in self.rows for key in row):
            keys_by_name.setdefault(normal_name(str(key)), []).append(key)
        header = Header([str(keys[0]) for keys in keys_by_name.values()], DICTS, is_open=True)
        step = rows_in_block(len(keys_by_name))
        for start in range(0, self.size, step):
            rows = self.rows[start : start + step]
            places = np.arange(len(rows)) + start + 1
            values = {str(keys[0]): _values(rows, keys) for keys in keys_by_name.values()}
            arrays = {i: _array(*each, request) for i, each in enumerate(values.items())}
            yield Block(header, places, arrays=arrays, large_floats=large_floats(values, places))


def _place(number: int) -> Place:
    return Place(DICTS, number, unit="row")


def _values(rows: Sequence[Row], keys: list[Any]) -> list[Any]:
    first, *others = keys
    values = [row.get(first) for row in rows]
    for key in others:
        if any(key in row and value is not None for row, value in zip(rows, values, strict=True)):
            raise DataError(
                f"{key!r} and {first!r} are one column, given twice in a row.", place=Place(DICTS)
            )
        values = [row.get(key, value) for row, value in zip(rows, values, strict=True)]
    return values


def _array(name: str, values: list[Any], request: Request) -> pa.Array:
    if request.reads_nested and (nested := nested_array(values, request.items_in)) is not None:
        return nested
    if any(issubclass(kind, Mapping) for kind in set(map(type, values))):
        raise DataError("a dict inside a dict is not a feature.", place=Place(DICTS, column=name))
    return array_of(values, request.items_in)


def as_line(row: Row, number: int) -> str:
    """Return a line of Vowpal Wabbit text, from a dict of namespaces, each with its text, list or dict."""

    def checked(text: Any, forbidden: str) -> str:
        if any(character in str(text) for character in forbidden):
            raise DataError(
                f"{quoted(str(text))} has a blank, colon or bar where a "
                "model of sparse text allows none.",
                place=_place(number),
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
            words = [checked(word, in_word) for word in items_of(features)]
        else:
            words = [] if features is None else [checked(features, "\r\n|")]
        line += f"|{checked(space, in_word + ':')} {' '.join(words)} "
    return line or "|"
