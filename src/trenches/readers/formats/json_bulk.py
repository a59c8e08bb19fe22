"""JSON Lines through Arrow's parser, for the blocks that it reads exactly."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pyarrow import types

from trenches import limits
from trenches.keys.column_names import normal_name
from trenches.readers.objects import EXACT_IN_FLOAT

_OPEN, _CLOSE = b"{}"
_MOST_BRACKETS = 256  # Arrow recurses once for each level, with no limit.
_LINES_TO_INFER_FROM = 1024  # Inferring takes memory for lines * distinct keys.


@dataclasses.dataclass(frozen=True)
class Lines:
    data: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice) -> "Lines":
        return Lines(self.data, self.starts[rows], self.stops[rows], self.numbers[rows])

    @property
    def text(self) -> np.ndarray:
        return self.data[self.starts[0] : self.stops[-1]]


class _Inexact(Exception):
    """Arrow would not give what the standard parser gives."""


_FAILURES = (pa.ArrowException, UnicodeDecodeError, _Inexact)


class Parsed(NamedTuple):
    """Lines that were parsed ahead of their turn, by the schema of that moment."""

    rows: int
    schema: pa.Schema
    columns: dict[str, pa.Array]


class BulkParser:
    """Parses by an explicit schema, so that no date is inferred. It widens it when a parse fails."""

    def __init__(self) -> None:
        self._schema = pa.schema([])

    def parse_ahead(self, lines: Lines, most_cells: int) -> Parsed | None:
        """Parse without changing the schema, so that any thread may call it."""
        schema = self._schema
        with contextlib.suppress(*_FAILURES):
            if len(schema) and len(lines) and _are_shallow_objects(lines):
                return Parsed(len(lines), schema, _columns(lines, schema, most_cells))
        return None

    def parse(
        self, lines: Lines, most_cells: int, ahead: Parsed | None = None
    ) -> dict[str, pa.Array] | None:
        """Return the columns by name, or None if only the standard parser reads them exactly."""
        if ahead and ahead.rows == len(lines) and ahead.schema is self._schema:
            return ahead.columns
        if not _are_shallow_objects(lines):
            return None
        try:
            try:
                return _columns(lines, self._schema, most_cells)
            except pa.ArrowException:
                self._learn(lines)
                return _columns(lines, self._schema, most_cells)
        except _FAILURES:
            self._schema = pa.schema([])
            return None

    def _learn(self, lines: Lines) -> None:
        for start in range(0, len(lines), _LINES_TO_INFER_FROM):
            found = _read(lines[start : start + _LINES_TO_INFER_FROM], None).schema
            found = pa.schema(_as_text(pa.struct(found), types.is_timestamp))
            self._schema = pa.unify_schemas([self._schema, found], promote_options="permissive")
            if _width(self._schema) > limits.COLUMNS:
                raise _Inexact


def _columns(lines: Lines, schema: pa.Schema, most_cells: int) -> dict[str, pa.Array]:
    if _width(schema) * len(lines) > most_cells:
        raise _Inexact
    table = _read(lines, pa.schema(_as_text(pa.struct(schema), types.is_null)))
    arrays = [column.combine_chunks() for column in table.columns]
    columns = list(_flattened(table.column_names, arrays))
    if table.num_rows != len(lines) or len({normal_name(n) for n, _ in columns}) < len(columns):
        raise _Inexact
    return dict(columns)


def _are_shallow_objects(lines: Lines) -> bool:
    """Return whether each line starts and ends an object, and has few enough brackets for Arrow."""
    if (lines.data[lines.starts] != _OPEN).any() or (lines.data[lines.stops - 1] != _CLOSE).any():
        return False
    if (lines.stops - lines.starts).max() <= 2 * _MOST_BRACKETS:
        return True
    brackets = np.flatnonzero(lines.text | 0x20 == _OPEN) + lines.starts[0]  # And "[".
    counts = np.diff(np.searchsorted(brackets, lines.stops), prepend=0)
    return bool(counts.max() <= _MOST_BRACKETS)


def _read(lines: Lines, schema: pa.Schema | None) -> pa.Table:
    return pyarrow.json.read_json(
        pa.BufferReader(pa.py_buffer(lines.text)),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines.text) + 1),
        pyarrow.json.ParseOptions(
            explicit_schema=schema, unexpected_field_behavior="infer" if schema is None else "error"
        ),
    )


def _width(fields: Iterable[pa.Field]) -> int:
    return sum(_width(field.type) if types.is_struct(field.type) else 1 for field in fields)


def _as_text(
    kind: pa.DataType, is_chosen: Callable[[pa.DataType], bool], depth: int = 1
) -> pa.DataType:
    """Return the type with text in place of the chosen types inside it."""
    if types.is_nested(kind) and depth > limits.JSON_LEVELS:
        raise _Inexact
    if types.is_struct(kind):
        return pa.struct([(f.name, _as_text(f.type, is_chosen, depth + 1)) for f in kind])
    if types.is_list(kind):
        if types.is_nested(kind.value_type):
            raise _Inexact
        return pa.list_(_as_text(kind.value_type, is_chosen))
    return pa.string() if is_chosen(kind) else kind


def _flattened(names: list[str], arrays: list[pa.Array]) -> Iterator[tuple[str, pa.Array]]:
    for name, array in zip(names, arrays, strict=True):
        if types.is_struct(array.type):
            inner = [f"{name.strip()}.{field.name.strip()}" for field in array.type]
            yield from _flattened(inner, array.flatten())
            continue
        values = array.flatten() if types.is_list(array.type) else array
        largest = pc.max(pc.abs(values)).as_py() if types.is_floating(values.type) else None
        if largest and largest >= EXACT_IN_FLOAT:
            raise _Inexact  # It may have been an integer.
        yield name, array
