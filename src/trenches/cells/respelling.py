"""Gives one spelling to what warehouses write in several: missing cells, UUIDs, decimals, durations."""

import contextlib
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches.cells import arrays
from trenches.cells.times import UNITS_IN_SECOND
from trenches.jit import kernel
from trenches.jit.machine import load_byte
from trenches.jit.text import SPACE, Grid, bytes_of, find_any, read_only, trimmed
from trenches.readers.block import Block
from trenches.readers.objects import array_of

HIVE_NULL = "\\N"


class Respelling(NamedTuple):
    missing: tuple[str, ...]
    """The spellings of a missing cell, besides those that every model knows."""
    converts_types: bool

    @classmethod
    def of(cls, missing: Sequence[str], is_corrected: bool) -> "Respelling":
        """`is_corrected` is false for a model that reads cells as the first release did."""
        as_floats = [f"{each}.0" for each in missing if each.removeprefix("-").isdecimal()]
        return cls((*missing, *as_floats, *[HIVE_NULL] * is_corrected), is_corrected)

    def applied(self, block: Block, columns: Sequence[int]) -> Block:
        """Return the block with those columns respelled."""
        changed = {}
        for column in filter(block.arrays.__contains__, columns) if block.arrays else ():
            array = block.arrays[column]
            if array.null_count < len(array) and (own := self._array(array)) is not array:
                changed[column] = own
        if block.grid is not None and self._may_be_in(block.grid.data):
            in_grid, data = np.array(columns, np.int64), block.grid.data.copy()
            spellings = Grid.of(pa.array(self.missing, pa.string()))
            _blank_out(block.grid, in_grid[block.in_grid(in_grid)], spellings, data)
            block = block.with_grid(block.grid._replace(data=read_only(data)))
        return block.with_arrays(changed)

    def _may_be_in(self, data: np.ndarray) -> bool:
        return any(_has_byte(data, each.encode()[0]) for each in self.missing)

    def _array(self, array: pa.Array) -> pa.Array:
        if types.is_dictionary(array.type):
            values = array.dictionary
            own = self._array(values)
            return array if own is values else arrays.plain(own).take(array.indices)
        array = in_usual_type(array) if self.converts_types else array
        if (
            self.converts_types
            and arrays.is_list(array.type)
            and types.is_nested(array.type.value_type)
        ):
            return array_of(
                list(map(_with_sorted_keys, array.to_pylist()))
            )  # As JSON Lines give it.
        if arrays.is_text(array.type):
            if any(self._may_be_in(bytes_of(each)) for each in array.buffers()[2:]):
                import pyarrow.compute as pc

                array = arrays.plain(array)
                wanted = pa.array(self.missing, array.type)
                return pc.if_else(pc.is_in(pc.ascii_trim_whitespace(array), wanted), None, array)
        elif self.missing not in ((), (HIVE_NULL,)) and arrays.is_number(array.type):
            import pyarrow.compute as pc

            return pc.if_else(
                np.isin(arrays.as_floats(array), self._numbers(array.type)), None, array
            )
        return array

    def _numbers(self, kind: pa.DataType) -> list[float]:
        found = []
        for each in self.missing:
            with contextlib.suppress(ValueError):
                found.append(float(np.float32(each) if kind == pa.float32() else each))
        return found


def in_usual_type(array: pa.Array) -> pa.Array:
    """Return UUIDs and decimals as text, and durations as seconds. Other arrays stay as they are."""
    kind = array.type
    if isinstance(array, pa.ExtensionArray):
        if kind.extension_name == "arrow.bool8":
            return array.storage.cast(pa.bool_())
        return as_uuid_text(array)
    if types.is_duration(kind):
        counts = array.cast(pa.int64())
        return pa.array(arrays.as_floats(counts) / UNITS_IN_SECOND[kind.unit], from_pandas=True)
    if types.is_decimal(kind):
        import pyarrow.compute as pc

        texts = pc.replace_substring_regex(array.cast(pa.string()), r"(\.\d*[1-9])0+$", r"\1")
        return pc.replace_substring_regex(texts, r"^0E-\d+$", "0")
    if types.is_list(kind) or types.is_large_list(kind):
        items = array.values
        if types.is_decimal(items.type) and items.type.scale > 0:
            return array.cast(pa.large_list(pa.string())).cast(pa.large_list(pa.float64()))
        if (own := in_usual_type(items)) is not items:
            starts = pa.array(array.offsets.to_numpy())  # Arrow takes no mask beside a slice.
            return type(array).from_arrays(starts, own, mask=array.is_null())
    return array


def _with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_sorted_keys(value[key]) for key in sorted(value)}
    return list(map(_with_sorted_keys, value)) if isinstance(value, list) else value


def as_uuid_text(array: pa.Array) -> pa.Array:
    """Return an array of UUIDs as their usual text, and any other as it is."""
    if getattr(array.type, "extension_name", None) != "arrow.uuid":
        return array
    distinct = array.storage.dictionary_encode()
    texts = [str(uuid.UUID(bytes=each)) for each in distinct.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(distinct.indices)


@kernel
def _has_byte(data: np.ndarray, byte: int) -> bool:
    return find_any(data, 0, byte, byte, byte) < len(data)


@kernel
def _blank_out(grid: Grid, columns: np.ndarray, spellings: Grid, out: np.ndarray) -> None:
    """Write spaces in `out` over each cell that is one of the spellings."""
    for row in range(len(grid.firsts)):
        for column in columns:
            start, stop = grid.span(row, column)
            start, stop = trimmed(grid.data, start, stop)
            for number in range(len(spellings.firsts)):
                first, last = spellings.span(number, 0)
                same = 0
                while same < stop - start == last - first and load_byte(
                    grid.data, start + same
                ) == load_byte(spellings.data, first + same):
                    same += 1
                for at in range(start, stop if same == stop - start else start):
                    out[at] = SPACE
