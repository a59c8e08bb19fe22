"""Tables whose columns are already Arrow arrays."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from trenches.readers import compute as pc
from trenches.readers.block import Block, Header

CELLS_IN_BLOCK = 2**20
"""Sets the size of blocks in every format. Larger ones cost less to encode, and take more memory."""
_ROWS_IN_BLOCK = 2**15


def rows_in_block(columns: int) -> int:
    """Return the number of rows to aim for in a block."""
    return max(1, min(_ROWS_IN_BLOCK, CELLS_IN_BLOCK // max(1, columns)))


def rows_in_table_block(columns: int) -> int:
    """Return it for Arrow arrays, where each column of a block has a fixed cost."""
    return 2 * rows_in_block(columns)


def most_rows(columns: int) -> int:
    """Return the most rows in a block of text, with room for a chunk whose lines run short."""
    return rows_in_block(columns) * 4 // 3


def blocks_of(
    batches: Iterable[pa.RecordBatch], header: Header, total_rows: int | None, done: int = 0
) -> Iterator[Block]:
    step = rows_in_table_block(len(header.names))
    for batch in batches:
        for start in range(0, batch.num_rows, step):
            piece = batch.slice(start, step)
            places = np.arange(done + 1, done + 1 + piece.num_rows)
            done += piece.num_rows
            share = done / total_rows if total_rows else None
            arrays = dict(enumerate(map(_without_runs, piece.columns)))
            yield Block(header, places, arrays=arrays, share_read=share)


def _without_runs(array: pa.Array) -> pa.Array:
    if not pa.types.is_run_end_encoded(array.type):
        return array
    return pc.run_end_decode(array)


def column_names(schema: pa.Schema) -> list[str]:
    """Return the names, with "" for those that pandas makes up for an unnamed index."""
    return ["" if name.startswith("__index_level_") else name for name in schema.names]


def coalesced(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield the batches with small ones joined, since each block has a fixed cost."""
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        step = rows_in_block(batch.num_columns)
        if held and rows + batch.num_rows > step:
            yield from _joined(held)
            held, rows = [], 0
        held.append(batch)
        rows += batch.num_rows
    yield from _joined(held)


def _joined(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    try:
        return [pa.concat_batches(batches)] if len(batches) > 1 else batches
    except pa.ArrowException:  # Dictionaries that do not unify, or over 2 GiB of text.
        return batches
