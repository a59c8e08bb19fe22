"""Passes a log's columns through DuckDB under neutral names, with their values unchanged.

Columns may appear, vanish or change type between blocks. So each pair of a column and a type gets
its own DuckDB column, a slot. A column's slots are merged again for the output.
"""

import collections
import dataclasses
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from trenches.features.cells import arrays
from trenches.features.cells.respelling import as_uuid_text
from trenches.keys.column_names import normal_name
from trenches.readers.block import Block


@dataclasses.dataclass
class _Column:
    name: str
    slots: dict[pa.DataType, str] = dataclasses.field(default_factory=dict)


class Columns:
    def __init__(self, prefix: str, only: Sequence[str] | None = None) -> None:
        """The slots' names start with `prefix`. It takes all columns, or `only` those named."""
        self.slots: list[str] = []
        self._prefix, self._only = prefix, only
        self._columns = {(normal_name(name), 1): _Column(name) for name in only or ()}
        """By normalised name, and a count that tells apart columns of the same name."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self._columns.values()]

    def packed(self, block: Block) -> dict[str, pa.Array]:
        header, packed = block.header, {}
        seen: collections.Counter[str] = collections.Counter()
        for index, name in enumerate(header.names):
            key = normal_name(name)
            seen[key] += 1
            if self._only is not None and (key, seen[key]) not in self._columns:
                continue
            column = self._columns.setdefault((key, seen[key]), _Column(name))
            array = arrays.plain(as_uuid_text(block.array(index)))
            if array.null_count == len(array):
                continue  # The type of an all-null column is arbitrary.
            if not _duckdb_supports(array.type):
                array = arrays.formatted(array)
            if array.type not in column.slots:
                self.slots.append(f"{self._prefix}{len(self.slots)}")
                column.slots[array.type] = self.slots[-1]
            packed[column.slots[array.type]] = array.view(_duckdb_type(array.type))
        return packed

    def unpacked(self, batch: pa.RecordBatch) -> list[pa.Array]:
        return [_restored(column, batch) for column in self._columns.values()]


def _duckdb_supports(kind: pa.DataType) -> bool:
    return not (types.is_float16(kind) or types.is_decimal256(kind) or types.is_interval(kind))


def _duckdb_type(kind: pa.DataType) -> pa.DataType:
    """Return the type to give DuckDB. Times become integers, or it would change their zones."""
    if types.is_temporal(kind):
        return pa.int64() if kind.bit_width == 64 else pa.int32()
    return kind


def _restored(column: _Column, batch: pa.RecordBatch) -> pa.Array:
    parts = [batch[slot].cast(_duckdb_type(kind)).view(kind) for kind, slot in column.slots.items()]
    if len(parts) <= 1:
        return parts[0] if parts else pa.nulls(len(batch), pa.string())
    has_lists = any(map(arrays.is_list, column.slots))
    return pc.coalesce(*map(_as_lists if has_lists else _as_texts, parts))


def _as_texts(array: pa.Array) -> pa.Array:
    return pc.if_else(array.is_valid(), arrays.as_valid_text(arrays.formatted(array)), None)


def _as_lists(array: pa.Array) -> pa.Array:
    if arrays.is_list(array.type) and not types.is_nested(array.type.value_type):
        return array.cast(pa.list_(pa.string()))
    return pc.ascii_split_whitespace(_as_texts(array))
