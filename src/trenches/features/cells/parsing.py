"""Reads one column of a block as numbers, labels, weights or canonical text, whatever its type."""

import functools
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches import limits
from trenches.errors import DataError, quoted
from trenches.features.cells import arrays, cell_kernels
from trenches.features.cells.faults import Faults
from trenches.jit.text import Grid, as_arrow
from trenches.readers.block import Block
from trenches.readers.objects import valid_text

NOT_A_LABEL = "is not a label. Labels are 1/0, 1/-1, true/false or yes/no."

_IF_COUNTS = " If it counts clicks, name the column that counts impressions with --impressions."
_NO_PREFIXES, _NO_ROOM = Grid.of(pa.array([], pa.string())), np.empty(0, np.uint8)


def typed_numbers(array: pa.Array) -> np.ndarray:
    """Return an array of numbers or booleans as floats, with NaN for a null."""
    return arrays.as_floats(array.cast(pa.int8()) if types.is_boolean(array.type) else array)


def _parsed(
    block: Block, column: int, parse: Callable[[Grid, int, np.ndarray], None]
) -> np.ndarray:
    if column in block.arrays:
        array = arrays.plain(block.arrays[column])
        if arrays.is_number(array.type) or types.is_boolean(array.type):
            return typed_numbers(array)
    out = np.empty(len(block))
    parse(*arrays.text_cells(block, column), out)
    return out


def raw_numbers(block: Block, column: int) -> np.ndarray:
    """Return NaN where a number is missing, and infinity where it is infinite or is no number."""
    return _parsed(block, column, cell_kernels.parse_numbers)


def labels(block: Block, column: int, faults: Faults) -> np.ndarray:
    values = _parsed(block, column, cell_kernels.parse_labels)
    bad = (np.abs(values) != 1) & (values != 0)
    if bad.any():
        may_count = 1 < raw_numbers(block, column)[bad.argmax()] < np.inf
        faults.add_cells(bad, column, NOT_A_LABEL + _IF_COUNTS * bool(may_count))
    return (values > 0).astype(np.float64)


def counts(
    block: Block, clicks_column: int, impressions_column: int, faults: Faults
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's clicks and impressions. Reports leave a count of no clicks blank."""
    clicks = raw_numbers(block, clicks_column)
    if np.isnan(clicks).any():
        clicks = np.where(np.isnan(clicks) & _are_blank(block, clicks_column), 0.0, clicks)
    problem = "is not a count. Counts"
    clicks = _amounts(clicks, clicks_column, problem, faults)
    impressions = raw_numbers(block, impressions_column)
    impressions = _amounts(impressions, impressions_column, problem, faults)
    faults.add(
        clicks > impressions,
        lambda row: (
            f"there are more clicks than impressions: {clicks[row]:g} in {impressions[row]:g}."
        ),
        clicks_column,
    )
    return clicks, impressions


def _are_blank(block: Block, column: int) -> np.ndarray:
    """Return which missing numbers are empty or null. A text such as n/a says "unknown" instead."""
    array = arrays.plain(block.array(column))
    if arrays.is_number(array.type):
        return np.ones(len(block), bool)
    return np.diff(Grid.of(arrays.as_text(array)).bounds) == 0


@functools.lru_cache(maxsize=64)
def label_of(text: str) -> float:
    """Return one label as 1 or 0. It is read as a cell of a file would be."""
    out = np.empty(1)
    cell_kernels.parse_labels(Grid.of(pa.array([valid_text(text)])), 0, out)
    if np.isnan(out[0]):
        raise DataError(f"{quoted(text)} {NOT_A_LABEL}")
    return float(out[0])


def weights(block: Block, column: int, faults: Faults) -> np.ndarray:
    return _amounts(raw_numbers(block, column), column, "is not a weight. Weights", faults)


def _amounts(values: np.ndarray, column: int, problem: str, faults: Faults) -> np.ndarray:
    bad = ~((values >= 0) & (values <= limits.WEIGHT))
    faults.add_cells(bad, column, f"{problem} are numbers from 0 to {limits.WEIGHT:g}.")
    return np.where(bad, 0.0, values)


def inexact_cells(grid: Grid, column: int) -> np.ndarray:
    inexact = np.empty(len(grid.firsts), bool)
    cell_kernels.mark_inexact(grid, column, inexact)
    return inexact


def canonical_texts(grid: Grid, column: int = 0, prefixes: Grid | None = None) -> pa.Array:
    """Return the canonical text of a column's cells, each after the prefix for its row."""
    rows, prefixes = len(grid.firsts), prefixes or _NO_PREFIXES
    offsets = np.zeros(rows + 1, np.int32)
    data = np.empty(cell_kernels.write_names(grid, column, prefixes, _NO_ROOM, offsets), np.uint8)
    cell_kernels.write_names(grid, column, prefixes, data, offsets)
    return as_arrow(data, offsets)
