"""Columns with many features in a cell: text split at white space, and lists."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.cells import arrays, parsing
from trenches.cells.faults import Faults
from trenches.features import assembly
from trenches.features.rows import Features
from trenches.jit import kernel
from trenches.jit.machine import load_byte
from trenches.jit.text import Grid, as_arrow, is_blank
from trenches.readers.block import Block
from trenches.schema.schema import Column


class Words(NamedTuple):
    features: Features
    items: pa.Array
    """What the features' origins point into."""


def hash_words(block: Block, index: int, column: Column, signal: int, faults: Faults) -> Words:
    offsets, items = _items(block, index)
    keys = np.empty(len(items), np.uint64)
    _, inexact = parsing.hash_array(items, column.seed, False, keys)
    signals, origins = np.full(len(keys), signal, np.uint16), np.arange(len(keys), dtype=np.int32)
    features = Features(offsets, keys, np.ones(len(keys)), signals, origins)
    if inexact is not None:
        bad = np.isin(np.arange(len(block)), features.rows_of(np.flatnonzero(inexact)))
        faults.add(bad, lambda _: f"an item {parsing.INEXACT}", index)
    return Words(assembly.without_repeats(features), items)


def _items(block: Block, index: int) -> tuple[np.ndarray, pa.Array]:
    offsets = np.zeros(len(block) + 1, np.int64)
    array = block.arrays.get(index)
    if array is not None and arrays.is_list(array.type):
        import pyarrow.compute as pc

        offsets[1:] = np.nan_to_num(arrays.as_floats(pc.list_value_length(array))).cumsum()
        return offsets, array.flatten()
    grid = Grid.of(arrays.as_text(block.array(index)))
    size = grid.bounds[-1] - grid.bounds[0]
    data, bounds = np.empty(size, np.uint8), np.zeros((size + len(block)) // 2 + 1, np.int32)
    _split(grid, data, bounds, offsets)
    return offsets, as_arrow(data, bounds[: offsets[-1] + 1])


@kernel
def _split(grid: Grid, out: np.ndarray, bounds: np.ndarray, offsets: np.ndarray) -> None:
    size = words = 0
    for row in range(len(grid.firsts)):
        start, stop = grid.span(row, 0)
        for at in range(start, stop):
            if not is_blank(load_byte(grid.data, at)):
                out[size] = grid.data[at]
                size += 1
                if at + 1 == stop or is_blank(load_byte(grid.data, at + 1)):
                    words += 1
                    bounds[words] = size
        offsets[row + 1] = words
