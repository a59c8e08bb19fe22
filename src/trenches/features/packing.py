"""Codes a block of scattered cells in time that grows with the cells.

The cells of each column are pushed together, and columns of about one length make a small block.
Those are coded like any other, and each feature goes back to the row of its cell.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.cells.coded_rows import ABSENT, CodedRows, FeatureNames
from trenches.jit.text import Grid
from trenches.keys.feature_keys import MISSING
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
    yield Part(Block(_header(block, columns), block.places, arrays=arrays), columns)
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
    parts: Sequence[Part], coded: Sequence[CodedRows], columns: np.ndarray, ranks: np.ndarray
) -> CodedRows:
    """Return the features of all parts. By signal: its column in the block, and its rank in a row."""
    rows, codes, values, keys, first = [], [], [], [], 0
    for part, own in zip(parts, coded, strict=True):
        signals, own_rows = own.signals[own.codes], own.rows_of(np.arange(len(own.codes)))
        kept = np.flatnonzero((signals > 0) | (part.rows is None))  # One intercept is enough.
        own_rows = own_rows[kept]
        if part.rows is not None:
            own_rows = part.rows[own_rows, np.searchsorted(part.columns, columns[signals[kept]])]
        rows.append(own_rows)
        codes.append(own.codes[kept] + np.uint32(first))
        values.append(own.all_values[kept])
        keys.append(own.keys if part.rows is None else np.where(own.signals, own.keys, MISSING))
        first += len(own.keys)
    signals = np.concatenate([each.signals for each in coded])
    all_rows, all_codes = np.concatenate(rows), np.concatenate(codes)
    order = np.lexsort((ranks[signals[all_codes]], all_rows))
    offsets = np.searchsorted(all_rows[order], np.arange(coded[0].rows + 1))
    numbers = np.concatenate(values)[order] if any(len(each.values) for each in coded) else ABSENT
    return CodedRows(offsets, all_codes[order], numbers, np.concatenate(keys), signals)


def joined_names(names: Sequence[FeatureNames], coded: Sequence[CodedRows]) -> FeatureNames:
    """Return the names for the codes of `unpacked`."""
    firsts = np.cumsum([0, *(len(each.keys) for each in coded)])

    def named(codes: np.ndarray) -> pa.Array:
        owners = np.searchsorted(firsts, codes, "right") - 1
        own = (codes - firsts[owners]).astype(codes.dtype)
        texts = pa.concat_arrays([each(own[owners == n]) for n, each in enumerate(names)])
        return texts.take(np.argsort(np.argsort(owners, kind="stable")))

    return named
