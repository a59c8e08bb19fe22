"""Prepares an Arrow column of any type for `distinct`, keeping its dictionary if it has one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches.cells import arrays, distinct, parsing
from trenches.cells.cell_keys import BUCKET, WORDS
from trenches.cells.distinct import DistinctCells
from trenches.jit.text import Grid, bytes_of, read_only

# A dictionary is checked whole for each block, so one that is far longer than a block is decoded.
_DICTIONARY_OVER_ROWS = 8
_NO_NULLS = bytes_of(None)


class ArrowCells(NamedTuple):
    cells: int
    size: int
    """At least the bytes of their text."""
    add: Callable[[DistinctCells, np.ndarray], None]
    """Adds them, and fills an array with their entries."""
    inexact: np.ndarray | None = None
    """Marks the floats that are too large to have kept their digits, if there are any."""


def arrow_cells(array: pa.Array, kind: int, column: np.ndarray) -> ArrowCells:
    """`column` is from `text_columns`, with the place 0."""
    if isinstance(array, pa.DictionaryArray):
        values = array.dictionary
        is_short = len(values) <= _DICTIONARY_OVER_ROWS * len(array)
        if is_short and (types.is_integer(values.type) or arrays.is_text(values.type)):
            return _indexed(array.indices, Grid.of(arrays.as_text(values)), column)
    array, rows = arrays.plain(array), len(array)
    if kind >= BUCKET and (arrays.is_number(array.type) or types.is_boolean(array.type)):
        numbers = read_only(parsing.typed_numbers(array))
        return ArrowCells(rows, 0, lambda to, out: distinct.add_floats(to, numbers, column, out))
    inexact = None
    if types.is_floating(array.type):
        array, inexact = _as_integers_if_whole(array)
    if types.is_integer(array.type) and array.type != pa.uint64():
        return _integers(array if array.type.bit_width == 64 else array.cast(pa.int64()), column)
    grid = Grid.of(arrays.as_text(array))
    size = int(grid.bounds[-1] - grid.bounds[0])
    return ArrowCells(rows, size, lambda to, out: distinct.add_text(to, grid, column, out), inexact)


def arrow_words(array: pa.Array, column: np.ndarray, bounds: np.ndarray) -> ArrowCells:
    """For lists, or text to split into words. `bounds[0]` is set; the rows' ends are filled in."""
    if arrays.is_list(array.type):
        bounds[1:] = bounds[0] + arrays.list_lengths(array).cumsum()
        return arrow_cells(array.flatten(), WORDS, column)
    grid = Grid.of(arrays.as_text(array))
    size = int(grid.bounds[-1] - grid.bounds[0])

    def add(to: DistinctCells, out: np.ndarray) -> None:
        first, bounds[0] = bounds[0], 0
        distinct.add_words(to, grid, column, False, out, bounds)
        bounds[:] += first

    return ArrowCells(size // 2 + len(array), size, add)


def _validity(array: pa.Array) -> np.ndarray:
    return bytes_of(array.buffers()[0]) if array.null_count else _NO_NULLS


def _indexed(indices: pa.Array, texts: Grid, column: np.ndarray) -> ArrowCells:
    stored = read_only(arrays.stored_numbers(indices).astype(np.int32, copy=False))

    def add(to: DistinctCells, out: np.ndarray) -> None:
        entries, validity = np.zeros(len(texts.firsts) + 1, np.uint32), _validity(indices)
        distinct.add_indexed(to, texts, stored, validity, indices.offset, column, entries, out)

    return ArrowCells(len(indices), int(texts.bounds[-1] - texts.bounds[0]), add)


def _integers(array: pa.Array, column: np.ndarray) -> ArrowCells:
    def add(to: DistinctCells, out: np.ndarray) -> None:
        stored = arrays.stored_numbers(array)
        distinct.add_integers(to, stored, _validity(array), array.offset, column, out)

    return ArrowCells(len(array), distinct.INTEGER_BYTES * len(array), add)


def _as_integers_if_whole(array: pa.Array) -> tuple[pa.Array, np.ndarray | None]:
    """pandas holds integers as floats when any is missing, and integers are much faster to code."""
    values = arrays.as_floats(array)
    inexact = np.abs(values) > 2.0 ** (np.finfo(f"f{array.type.byte_width}").nmant + 1)
    if inexact.any():
        return array, inexact
    with np.errstate(invalid="ignore"):
        integers, is_valid = values.astype(np.int64), values == values
    if ((integers != values) & is_valid).any():
        return array, None
    buffers = [pa.py_buffer(np.packbits(is_valid, bitorder="little")), pa.py_buffer(integers)]
    return pa.Array.from_buffers(pa.int64(), len(array), buffers), None
