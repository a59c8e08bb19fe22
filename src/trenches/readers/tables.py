"""Tables whose columns are already Arrow arrays."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from trenches.readers.block import Block, Header

_CELLS_IN_BLOCK = 3 * 2**18
_ROWS_IN_BLOCK = 2**16


def rows_in_block(columns: int) -> int:
    return min(_ROWS_IN_BLOCK, _CELLS_IN_BLOCK // max(1, columns))


def blocks_of(
    batches: Iterable[pa.RecordBatch], header: Header, total_rows: int | None
) -> Iterator[Block]:
    done, step = 0, rows_in_block(len(header.names))
    for batch in batches:
        for start in range(0, batch.num_rows, step):
            piece = batch.slice(start, step)
            places = np.arange(done + 1, done + 1 + piece.num_rows)
            done += piece.num_rows
            share = done / total_rows if total_rows else None
            yield Block(header, places, arrays=dict(enumerate(piece.columns)), share_read=share)


def column_names(schema: pa.Schema) -> list[str]:
    """The names, without those that pandas makes up for an index that has none."""
    return ["" if name.startswith("__index_level_") else name for name in schema.names]


def as_table(frame: Any) -> pa.Table:
    if isinstance(frame, pa.Table):
        return frame
    if type(frame).__module__.startswith("pandas"):
        return pa.Table.from_pandas(frame, preserve_index=False)
    return pa.table(frame)
