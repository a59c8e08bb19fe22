"""Codes an auction: a few rows, and perhaps a context that all of them share and that is coded once.

Like `DictCoder`, whose text it takes, it gives None where anything is unusual or wrong.
"""

import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from trenches import limits
from trenches.features.cells import arrays
from trenches.features.cells.rows import FeatureRows
from trenches.features.dicts import DictCoder
from trenches.features.schema.schema import Column
from trenches.jit import kernel
from trenches.jit.machine import load_byte, load_word, store_word, unsigned
from trenches.jit.text import bytes_of, copy_bytes
from trenches.keys.column_names import normal_name
from trenches.readers.sources.dicts import Row
from trenches.readers.unicode import composed, is_composed

_CODERS_KEPT = 64


class AuctionText(NamedTuple):
    text: bytes
    rows: int
    context: bytes | None = None
    """One row, with a cell for every column."""
    columns: tuple[str, ...] = ()
    """With a context: the columns that the rows have cells for, in the order of the coder's."""


class Auction(NamedTuple):
    features: FeatureRows
    context: FeatureRows | None = None
    slice_keys: np.ndarray | None = None


class AuctionCoder:
    """For one thread at a time."""

    def __init__(self, coder: DictCoder, by: Column | None) -> None:
        self.by, self.whole = by, coder.derived(by) if by else coder
        self._names = [(normal_name(name), name) for name in self.whole.names]
        self._of_rows = functools.lru_cache(_CODERS_KEPT)(lambda only: coder.derived(by, only))

    def code(self, text: AuctionText) -> Auction | None:
        own = self.whole if text.context is None else self._of_rows(text.columns)
        grid = own.grid_of(text.text, text.rows) if own.names else None
        if not grid or not (base := own.uncrossed(grid)):
            return None
        keys = own.slice_keys(grid) if own.has_slices else None
        shared = context = None
        if text.context is not None:
            grid = self.whole.grid_of(text.context, 1)
            shared = grid and self.whole.uncrossed(grid)
            if not (grid and shared and (context := self.whole.crossed(shared))):
                return None
            if self.by and not own.has_slices:
                keys = self.whole.slice_keys(grid)
                keys = None if keys is None else keys.repeat(text.rows)
        if (self.by and keys is None) or not (features := own.crossed(base, shared)):
            return None
        size = len(features.keys) + (len(context.keys) * text.rows if context else 0)
        return Auction(features, context, keys) if size <= limits.FEATURES_IN_ROW else None

    def text_of_dicts(self, rows: Sequence[Row], context: Row | None) -> AuctionText | None:
        """No key may be in both."""
        if context is None:
            text = self.whole.as_text(rows, learning=False)
            return AuctionText(text, len(rows)) if text else None
        columns = self._columns_among(set().union(*rows))
        text = self._of_rows(columns).as_text(rows, learning=False)
        return self._with_context(text, len(rows), context, columns)

    def text_of_table(self, table: pa.Table, context: Row) -> AuctionText | None:
        """No column may be in both, or twice in the table."""
        places = {normal_name(name): place for place, name in enumerate(table.column_names)}
        columns = self._columns_among(places)
        texts = [self._as_text(table.column(places[normal_name(name)])) for name in columns]
        if not texts or any(each is None for each in texts):
            return None
        cells = pa.concat_arrays([chunk for each in texts if each for chunk in each.chunks])
        validity, offsets, data = map(bytes_of, cells.buffers())
        out, rows = np.empty(len(data) + len(cells), np.uint8), table.num_rows
        size = _write_rows(validity, offsets.view(np.int64), data, rows, len(texts), out)
        text = out[:size].tobytes()
        return self._with_context(
            None if b"\1" in text else composed_bytes(text), rows, context, columns
        )

    def _as_text(self, column: pa.ChunkedArray) -> pa.ChunkedArray | None:
        kind = column.type
        if types.is_large_string(kind):
            return column
        kind = kind.value_type if types.is_dictionary(kind) else kind
        if not (arrays.is_text(kind) or types.is_integer(kind) or types.is_null(kind)):
            # A spelling of a missing cell stands for every way to write that number.
            if not types.is_float64(kind) or self.whole.has_missing_spellings:
                return None
            return pa.chunked_array([arrays.as_text(column.combine_chunks())]).cast(
                pa.large_string()
            )
        return pa.chunked_array(map(arrays.plain, column.chunks)).cast(pa.large_string())

    def _columns_among(self, keys: Collection[Any]) -> tuple[str, ...]:
        given = {normal_name(str(key)) for key in keys}
        return tuple(name for normal, name in self._names if normal in given)

    def _with_context(
        self, text: bytes | None, rows: int, context: Row, columns: tuple[str, ...]
    ) -> AuctionText | None:
        shared = self.whole.as_text([context], learning=False)
        return AuctionText(text, rows, shared, columns) if text and shared else None


def composed_bytes(text: bytes) -> bytes | None:
    """Return UTF-8 in composed form (NFC), or None if it is not UTF-8."""
    try:
        is_ready = text.isascii() or is_composed(bytes_of(text))
        return text if is_ready else composed(text.decode()).encode()
    except UnicodeDecodeError:
        return None


@kernel
def _write_rows(
    validity: np.ndarray,
    offsets: np.ndarray,
    data: np.ndarray,
    rows: int,
    columns: int,
    out: np.ndarray,
) -> int:
    """Write the cells of some columns, which lie end to end, row after row. Return their size."""
    at = 0
    for row in range(rows):
        for cell in range(row, rows * columns, rows):
            if not len(validity) or load_byte(validity, cell >> 3) >> (cell & 7) & 1:
                start, stop = offsets[unsigned(cell)], offsets[unsigned(cell + 1)]
                while start < stop and start + 8 <= len(data) and at + 8 <= len(out):
                    store_word(out, at, load_word(data, start))
                    at, start = at + min(8, stop - start), start + 8
                at = copy_bytes(data, start, stop, out, at)
            out[unsigned(at)] = 0
            at += 1
    return at
