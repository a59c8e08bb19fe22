"""The cells of a column that is keyed by itself: an Arrow array of any type, or words."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches.features.cells import arrays, cell_keys, parsing
from trenches.features.cells.cell_keys import BUCKET, INEXACT, NUMERIC, Keyed, KeyRules
from trenches.features.cells.listing import split_words
from trenches.features.cells.rows import ABSENT
from trenches.jit.memory import pooled
from trenches.jit.text import Grid, bytes_of, read_only
from trenches.readers.block import take

TOO_LARGE = 8
"""The problem of a typed float that cannot have kept its digits."""

# A dictionary is keyed whole, so one that is far longer than its column is decoded.
_DICTIONARY_OVER_ROWS = 2
_NO_NULLS = bytes_of(None)

Cells: TypeAlias = pa.Array | Grid
"""A grid's are in its first column."""


class Words(NamedTuple):
    cells: Cells
    ends: np.ndarray
    """Row r has the cells from `ends[r]` up to `ends[r + 1]`."""


def words_of(cells: Cells, has_lists: bool) -> Words:
    """Return the items of lists, or the words of text."""
    if not isinstance(cells, Grid) and arrays.is_list(cells.type):
        return Words(cells.flatten(), np.append(0, arrays.list_lengths(cells).cumsum()))
    grid = cells if isinstance(cells, Grid) else Grid.of(arrays.as_text(cells))
    rows = len(grid.firsts)
    spans = pooled(2 * rows + (len(grid.data) if rows == 1 else grid.size(0)), np.int32)
    ends = np.zeros(rows + 1, np.int64)
    split_words(grid, has_lists, spans, ends)
    firsts = np.arange(0, 2 * ends[-1], 2, dtype=np.int32)
    return Words(Grid(grid.data, read_only(spans), firsts, 0), ends)


def texts_at(cells: Cells, places: np.ndarray) -> pa.Array:
    """Return some cells, none of them missing, as text."""
    if isinstance(cells, Grid):
        return parsing.canonical_texts(cells.rows(places))
    if isinstance(cells, pa.DictionaryArray):
        cells, places = cells.dictionary, arrays.stored_numbers(cells.indices)[places]
    return arrays.formatted(take(cells, places))


def key_cells(rules: KeyRules, memo: np.ndarray, signal: int, cells: Cells, out: Keyed) -> None:
    if isinstance(cells, Grid):
        return cell_keys.key_texts(rules, memo, signal, cells, out)
    array, inexact = arrays.plain(cells), None
    is_number = arrays.is_number(array.type) or types.is_boolean(array.type)
    if is_number and rules.kinds[signal] >= BUCKET:
        return cell_keys.key_numbers(rules, signal, read_only(parsing.typed_numbers(array)), out)
    if types.is_floating(array.type):
        array, inexact = _as_integers_if_whole(array)
    if types.is_integer(array.type) and array.type != pa.uint64():
        stored = read_only(arrays.stored_numbers(array).astype(np.int64, copy=False))
        cell_keys.key_integers(
            rules, memo, signal, stored, _validity(array), array.offset, out.keys
        )
    else:
        cell_keys.key_texts(rules, memo, signal, Grid.of(arrays.as_text(array)), out)
    if inexact is not None:
        out.problems[inexact] = TOO_LARGE | INEXACT
    return None


def has_short_dictionary(cells: Cells) -> bool:
    if not isinstance(cells, pa.DictionaryArray) or not len(cells):
        return False
    kind, rows = cells.type.value_type, cells.buffers()[1].size // cells.type.index_type.byte_width
    is_short = len(cells.dictionary) <= _DICTIONARY_OVER_ROWS * rows
    return is_short and (types.is_integer(kind) or arrays.is_text(kind))


def key_dictionary(rules: KeyRules, memo: np.ndarray, signal: int, values: pa.Array) -> Keyed:
    """Return what a dictionary's values come to, and last a missing cell."""
    size = len(values)
    numbers = np.ones(size + 1) if rules.kinds[signal] == NUMERIC else ABSENT
    known = Keyed(np.zeros(size + 1, np.uint64), numbers, np.zeros(size + 1, np.uint8))
    key_cells(rules, memo, signal, values, known.part(0, size))
    return known if known.problems.any() else known._replace(problems=known.problems[:0])


def spread(known: Keyed, indices: pa.Array, out: Keyed) -> None:
    """Give each row what its value in the dictionary comes to."""
    stored = read_only(arrays.stored_numbers(indices).astype(np.int32, copy=False))
    cell_keys.spread_keys(known.keys, stored, _validity(indices), indices.offset, out.keys)
    if len(known.values):
        out.values[:] = known.values.take(stored, mode="clip")
    if len(known.problems):
        out.problems[:] = known.problems.take(stored, mode="clip") * (out.keys != 0)


def _validity(array: pa.Array) -> np.ndarray:
    return bytes_of(array.buffers()[0]) if array.null_count else _NO_NULLS


def _as_integers_if_whole(array: pa.Array) -> tuple[pa.Array, np.ndarray | None]:
    """pandas holds integers as floats when any is missing, and integers are much faster to key.

    The second result marks the floats that are too large to have kept their digits, if any are.
    """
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
