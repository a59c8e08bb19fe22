"""One column of a block as keys, numbers, labels or names, whatever it is stored as."""

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches import limits
from trenches.cells import arrays, cell_kernels
from trenches.cells.faults import Faults
from trenches.jit.text import Grid, as_arrow, read_only
from trenches.readers.block import Block

ROWS_IN_CACHE = 120  # Not a power of two, or columns would evict one another from the cache.
INEXACT = (
    "is a float too large to have kept its digits, so it cannot be a category. "
    "Save the column as text or integers, or take it with --bucket."
)


def _parsed(block: Block, column: int, parse: object) -> np.ndarray:
    array = block.arrays.get(column)
    if array is not None and arrays.is_number((array := arrays.plain(array)).type):
        return arrays.as_floats(array)
    out = np.empty(len(block))
    parse(*arrays.text_cells(block, column), out)  # type: ignore[operator]
    return out


def raw_numbers(block: Block, column: int) -> np.ndarray:
    """NaN where a number is missing, and infinity where it is infinite or is no number."""
    array = block.arrays.get(column)
    if array is not None and types.is_boolean(array.type):
        return arrays.as_floats(array.cast(pa.int8()))
    return _parsed(block, column, cell_kernels.parse_numbers)


def numbers(block: Block, column: int, faults: Faults) -> np.ndarray:
    values = raw_numbers(block, column)
    bad = np.abs(values) > limits.VALUE
    if not bad.any():
        return values
    problem = f"is not a number within the limit of ±{limits.VALUE:g}."
    if "," in arrays.cell_text(block, int(bad.argmax()), column):
        problem += " If the comma is its decimal mark, say --decimal ,"
    faults.add_cells(bad, column, problem)
    return np.where(bad, np.nan, values)


def labels(block: Block, column: int, faults: Faults) -> np.ndarray:
    values = _parsed(block, column, cell_kernels.parse_labels)
    bad = (np.abs(values) != 1) & (values != 0)
    faults.add_cells(bad, column, "is not a label. Labels are 1/0, 1/-1, true/false or yes/no.")
    return (values > 0).astype(np.float64)


def weights(block: Block, column: int, faults: Faults) -> np.ndarray:
    values = raw_numbers(block, column)
    bad = ~((values >= 0) & (values <= limits.WEIGHT))
    faults.add_cells(
        bad, column, f"is not a weight. Weights are numbers from 0 to {limits.WEIGHT:g}."
    )
    return np.where(bad, 0.0, values)


def hash_array(
    array: pa.Array, seed: np.uint64, in_numbers: bool, out: np.ndarray
) -> tuple[int, np.ndarray | None]:
    """Fill `out` with category keys. Returns how many are fractions, and which lost their digits."""
    if array.null_count == len(array):
        out.fill(0)
        return 0, None
    if types.is_dictionary(array.type) and _is_worth_hashing_once(array):
        distinct = np.empty(len(array.dictionary), np.uint64)
        fractions, inexact = hash_array(array.dictionary, seed, in_numbers, distinct)
        if not (fractions and in_numbers) and inexact is None:
            distinct.take(arrays.stored_numbers(array.indices), out=out, mode="clip")
            _clear_nulls(array, out)
            return 0, None
    array = arrays.plain(array)
    if types.is_integer(array.type):
        integers = array if array.type.bit_width == 64 else array.cast(pa.int64())
        cell_kernels.hash_integers(arrays.stored_numbers(integers), seed, out)
        _clear_nulls(integers, out)
        return 0, None
    if types.is_floating(array.type):
        return _hash_floats(array, seed, out)
    return _hash_text(Grid.of(arrays.as_text(array)), seed, in_numbers, out)


def hash_column(
    block: Block, column: int, seed: np.uint64, in_numbers: bool, out: np.ndarray
) -> None:
    """`hash_array` of a column, without copying it out of its grid."""
    if block.grid is None or column in block.arrays:
        hash_array(block.arrays[column], seed, in_numbers, out)
    else:
        _hash_text(block.grid._replace(firsts=block.grid.firsts + column), seed, in_numbers, out)


def _is_worth_hashing_once(array: pa.DictionaryArray) -> bool:
    return 0 < len(array.dictionary) <= len(array)


def _clear_nulls(array: pa.Array, out: np.ndarray) -> None:
    if array.null_count:
        cell_kernels.clear_nulls(arrays.validity(array), array.offset, out)


def _hash_floats(
    array: pa.Array, seed: np.uint64, out: np.ndarray
) -> tuple[int, np.ndarray | None]:
    """pandas holds integers as floats when any is missing, so whole ones have to be fast."""
    values = read_only(arrays.as_floats(array))
    largest = 2.0 ** (np.finfo(array.type.to_pandas_dtype()).nmant + 1)
    integers, whole = np.empty(len(out), np.int64), np.empty(len(out), bool)
    others = cell_kernels.take_whole(values, largest, integers, whole)
    cell_kernels.hash_integers(read_only(integers), seed, out)
    out *= whole
    if not others:
        return 0, None
    inexact = np.abs(values) > largest
    fractions = np.flatnonzero(~whole & ~inexact & ~np.isnan(values))
    if len(fractions):
        keys = np.empty(len(fractions), np.uint64)
        _hash_text(Grid.of(arrays.as_text(array.take(fractions))), seed, True, keys)
        out[fractions] = keys
    return len(fractions), inexact if inexact.any() else None


def _hash_text(
    grid: Grid, seed: np.uint64, in_numbers: bool, out: np.ndarray
) -> tuple[int, np.ndarray | None]:
    oddities = np.zeros(2, np.int64)
    cell_kernels.hash_cells(
        grid, seed, in_numbers, out, oddities, np.empty(ROWS_IN_CACHE, np.int64)
    )
    return int(oddities[0]), inexact_cells(grid, 0) if in_numbers and oddities[1] else None


def inexact_cells(grid: Grid, column: int) -> np.ndarray:
    inexact = np.empty(len(grid.firsts), bool)
    cell_kernels.mark_inexact(grid, column, inexact)
    return inexact


def canonical_texts(grid: Grid, column: int = 0, prefixes: Grid | None = None) -> pa.Array:
    """A column's values, each after the prefix for its row."""
    grid = grid._replace(firsts=grid.firsts + np.int32(column))
    if prefixes is None:
        prefixes = Grid.of(pa.nulls(1, pa.string()))._replace(firsts=np.zeros_like(grid.firsts))
    data = np.empty(grid.size(0) + prefixes.size(0) + 17 * len(grid.firsts), np.uint8)
    offsets = np.zeros(len(grid.firsts) + 1, np.int32)
    cell_kernels.write_names(grid, prefixes, data, offsets)
    return as_arrow(data, offsets)
