"""Gives one spelling to what is written in several: missing cells, spaces, UUIDs, decimals, durations."""

import contextlib
import dataclasses
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches.features.cells import arrays
from trenches.features.cells.spaces import has_odd_spaces, with_plain_spaces
from trenches.features.cells.times import UNITS_IN_SECOND
from trenches.jit import kernel
from trenches.jit.machine import load_byte, unsigned
from trenches.jit.text import SPACE, Grid, as_arrow, read_only, trimmed
from trenches.readers import compute as pc
from trenches.readers.block import Block
from trenches.readers.objects import array_of


class Reading(NamedTuple):
    """How a model reads cells. It keeps the way that it was first trained with."""

    missing: tuple[str, ...]
    """The spellings of a missing cell, besides those that every model knows."""
    converts_types: bool
    """Whether structs are columns, lists of fractions are vectors, and UUIDs are their text."""
    reads_spellings: bool
    """Whether text may spell amounts, lists and booleans, and every kind of space is one."""


READINGS = (
    Reading((), False, False),
    Reading(("\\N",), True, False),
    Reading(("\\N", "--"), True, True),
)
"""By the `reading` of a stored schema, so they never change. A new model has the last."""


class Respelling:
    def __init__(self, reading: Reading, missing: Sequence[str] = ()) -> None:
        as_floats = [f"{each}.0" for each in missing if each.removeprefix("-").isdecimal()]
        self.missing = (*missing, *as_floats, *reading.missing)
        self._reading, self._has_given = reading, bool(missing)
        self._spellings = Grid.of(pa.array(self.missing, pa.string()))
        self._dictionaries = arrays.PerDictionary[pa.Array | None]()
        self._starts = {each.encode()[:2] for each in self.missing}

    def applied(self, block: Block, columns: Sequence[int]) -> Block:
        """Return the block with those columns respelled."""
        changed = {}
        if block.grid and self._reading.reads_spellings and has_odd_spaces(block.grid.data):
            texts = {each: block.array(each) for each in columns if each not in block.arrays}
            plain = {each: with_plain_spaces(cells) for each, cells in texts.items()}
            block = block.with_arrays({n: plain[n] for n in texts if plain[n] is not texts[n]})
        for column in filter(block.arrays.__contains__, columns) if block.arrays else ():
            array = block.arrays[column]
            if array.null_count < len(array) and (own := self._column(column, array)) is not array:
                changed[column] = own
        if block.grid is not None and self._may_be_in(block.grid.data):
            in_grid = np.array([each for each in columns if each not in block.arrays], np.int64)
            block = dataclasses.replace(block, grid=self.blanked(block.grid, in_grid))
        return block.with_arrays(changed)

    def blanked(self, grid: Grid, columns: np.ndarray) -> Grid:
        """Return the grid with spaces in place of the missing cells of some columns."""
        data = grid.data.copy()
        _blank_out(grid, columns, self._spellings, data)
        return grid._replace(data=read_only(data))

    def _may_be_in(self, data: np.ndarray) -> bool:
        return any(_has_pair(data, each[0], each[-1], len(each) - 1) for each in self._starts)

    def _column(self, column: int, array: pa.Array) -> pa.Array:
        if not types.is_dictionary(array.type):
            return self._array(array)
        values = self._dictionaries.get(column, array.dictionary, self._changed)
        return array if values is None else values.take(array.indices)

    def _changed(self, values: pa.Array) -> pa.Array | None:
        respelled = self._array(values)
        return None if respelled is values else arrays.plain(respelled)

    def _array(self, array: pa.Array) -> pa.Array:
        if self._reading.converts_types:
            array = in_usual_type(array)
            if arrays.is_list(array.type) and types.is_nested(array.type.value_type):
                # As JSON Lines give it.
                return array_of(list(map(_with_sorted_keys, array.to_pylist())))
        array = with_plain_spaces(array) if self._reading.reads_spellings else array
        if arrays.is_text(array.type):
            if any(map(self._may_be_in, arrays.text_buffers(array))):
                grid = self.blanked(Grid.of(arrays.as_text(array)), np.zeros(1, np.int64))
                return as_arrow(grid.data, grid.bounds)
        elif self._has_given and arrays.is_number(array.type):
            is_missing = np.isin(arrays.as_floats(array), self._numbers(array.type))
            return pc.if_else(is_missing, None, array)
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
        texts = pc.replace_substring_regex(array.cast(pa.string()), r"(\.\d*[1-9])0+$", r"\1")
        return pc.replace_substring_regex(texts, r"^0E-\d+$", "0")
    if types.is_list(kind) or types.is_large_list(kind):
        items = array.values
        if types.is_decimal(items.type) and items.type.scale > 0:
            return array.cast(pa.large_list(pa.string())).cast(pa.large_list(pa.float64()))
        own = in_usual_type(items)
        if own is not items:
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
def _has_pair(data: np.ndarray, first: int, second: int, gap: int) -> bool:
    # It has no early exit, so that it is vectorised.
    a, b, later, found = np.uint8(first), np.uint8(second), data[gap:], False
    for at in range(unsigned(len(later))):
        found |= (data[at] == a) & (later[at] == b)
    return found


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
