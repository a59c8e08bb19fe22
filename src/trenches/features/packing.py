"""Codes a block of scattered cells in time that grows with the cells.

The cells of each column are pushed together, and columns of about one length make a small block.
Those are coded like any other, and each feature goes back to the row of its cell.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.features.cells.rows import FeatureRows
from trenches.jit.text import Grid
from trenches.readers.block import Block, Header
from trenches.readers.scattered import Scattered


class Part(NamedTuple):
    block: Block
    columns: np.ndarray
    """Where each of its columns is in the whole block."""
    rows: np.ndarray | None = None
    """By row and column: the row that the cell came from. None if no cell has moved."""


def parts_of(block: Block) -> Iterator[Part]:
    """Yield the whole columns, and then the others packed."""
    cells = block.arrays
    assert isinstance(cells, Scattered)
    columns = np.array(sorted(cells.whole), int)
    arrays = {place: cells.whole[column] for place, column in enumerate(columns.tolist())}
    header = _header(block, columns)
    yield Part(Block(header, block.places, arrays=arrays, large_floats=block.large_floats), columns)
    octaves = np.frexp(np.diff(cells.starts))[1]
    for octave in np.unique(octaves[octaves > 0]):
        yield packed(block, np.flatnonzero(octaves == octave))


def packed(block: Block, columns: np.ndarray) -> Part:
    cells = block.arrays
    assert isinstance(cells, Scattered)
    starts, stops = cells.starts[columns], cells.starts[columns + 1]
    chosen = starts + np.arange((stops - starts).max())[:, None]
    is_past = chosen >= stops
    chosen[is_past] = 0
    texts = cells.texts.take(pa.array(chosen.ravel(), mask=is_past.ravel())).fill_null("")
    grid = Grid.of(texts)._replace(firsts=np.arange(len(chosen), dtype=np.int32) * len(columns))
    own = Block(_header(block, columns), np.arange(len(chosen)), grid=grid)
    return Part(own, columns, cells.rows[chosen])


def _header(block: Block, columns: np.ndarray) -> Header:
    return Header(map(block.header.names.__getitem__, columns.tolist()), block.header.source)


def unpacked(
    parts: Sequence[Part], coded: Sequence[FeatureRows], columns: np.ndarray, ranks: np.ndarray
) -> tuple[FeatureRows, np.ndarray]:
    """Return the features of all parts, and the place of each when the parts are joined.

    By signal, `columns` has its column in the block, and `ranks` its rank in a row.
    """
    rows = []
    for part, own in zip(parts, coded, strict=True):
        own_rows = own.rows_of(np.arange(len(own.keys)))
        if part.rows is not None:
            places = np.searchsorted(part.columns, columns[own.signals]) * (own.signals > 0)
            # One intercept will do.
            own_rows = np.where(own.signals, part.rows[own_rows, places], -1)
        rows.append(own_rows)
    whole, all_rows = FeatureRows.joined(coded), np.concatenate(rows)
    order = np.lexsort((ranks[whole.signals], all_rows))[np.count_nonzero(all_rows < 0) :]
    return whole.at(order, np.searchsorted(all_rows[order], np.arange(coded[0].rows + 1))), order
