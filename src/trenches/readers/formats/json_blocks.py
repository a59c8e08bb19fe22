"""Makes a block of JSON Lines from the cells that the scanner finds."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from trenches.jit.memory import pooled
from trenches.jit.text import Grid, as_arrow, read_only
from trenches.readers import compute as pc
from trenches.readers.block import Block, Header, take
from trenches.readers.formats import json_values
from trenches.readers.formats.json_parser import Path
from trenches.readers.formats.json_scanner import PADDING, KeyTable, scan_lines
from trenches.readers.formats.json_values import (
    BOOLEAN,
    FRACTION,
    INTEGER,
    LIST,
    LONG_INTEGER,
    NULL_ITEM,
    OBJECT,
    OTHER_NUMBER,
)
from trenches.readers.unicode import is_composed


@dataclasses.dataclass(frozen=True)
class Lines:
    data: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | np.ndarray) -> "Lines":
        return Lines(self.data, self.starts[rows], self.stops[rows], self.numbers[rows])

    def __iter__(self) -> Iterator[bytes]:
        data = self.data.data
        for start, stop in zip(self.starts.tolist(), self.stops.tolist(), strict=True):
            yield bytes(data[start:stop])

    @property
    def text(self) -> np.ndarray:
        return self.data[self.starts[0] : self.stops[-1]]


class _MixedError(Exception):
    """A column has a mix of values that is left to the parser."""


@dataclasses.dataclass
class Scanner:
    """Several threads may use it at once."""

    header: Header
    paths: dict[Path, str]
    """The keys that it knows, each with its normalised name."""

    @functools.cached_property
    def _keys(self) -> KeyTable:
        keys, objects = {}, {path[:-1] for path in self.paths}
        for number, (path, name) in enumerate(self.paths.items(), len(self.header.names)):
            if name in self.header:
                takes = json_values.ANY_KIND | OBJECT * (path in objects)
                keys[path] = self.header.index(name), takes
            else:  # Its cell is in no column.
                keys[path] = number, OBJECT
        return KeyTable.of(keys)

    def block(self, lines: Lines, takes_text: bool) -> tuple[Block | None, Lines]:
        """Return the block, or else None and the lines that were given up on."""
        text, rows, width = lines.text, len(lines), len(self.header.names)
        data, out = pooled(len(text) + PADDING, np.uint8), pooled(len(text) + PADDING, np.uint8)
        data[: len(text)], data[len(text) :] = text, 0
        starts, stops = lines.starts - lines.starts[0], lines.stops - lines.starts[0]
        cells = np.zeros((width + len(self.paths), 4), np.int64)
        bounds = pooled(rows * width + 1, np.int32)
        kinds, is_odd = np.empty((width, rows), np.uint8), np.empty(rows, bool)
        scan_lines(data, starts, stops, self._keys, cells, out, bounds, kinds, is_odd)
        if is_odd.any() or not width:
            return None, lines[is_odd]
        firsts = np.arange(rows, dtype=np.int32) * width
        grid = Grid(read_only(out[: bounds[-1]]), read_only(bounds), firsts, 0)
        is_typed = np.bitwise_or.reduce(kinds, axis=1) & (LIST | OTHER_NUMBER) > 0
        is_typed |= not (takes_text and is_composed(grid.data))
        texts = as_arrow(out, bounds)
        try:
            arrays = {
                column: _array(take(texts, firsts + column), kinds[column])
                for column in np.flatnonzero(is_typed).tolist()
            }
        except _MixedError:
            return None, lines[:0]
        block = Block(self.header, lines.numbers, "line", None if is_typed.all() else grid, arrays)
        return block, lines[:0]


def _array(texts: pa.Array, kinds: np.ndarray) -> pa.Array:
    """Return a column's cells in their own type."""
    every = int(np.bitwise_or.reduce(kinds))
    validity = pa.py_buffer(np.packbits(kinds > 0, bitorder="little"))
    texts = pa.Array.from_buffers(pa.string(), len(texts), [validity, *texts.buffers()[1:]])
    if not every & LIST:
        return _typed(texts, every)
    if not (kinds[kinds > 0] & LIST).all():
        raise _MixedError
    lists = pc.list_slice(pc.split_pattern(texts, chr(json_values.ITEM_MARK)), 1)
    items = lists.values
    if every & NULL_ITEM:
        items = pc.if_else(pc.equal(items, chr(json_values.NULL_MARK)), None, items)
    items = _typed(items, every & ~(LIST | NULL_ITEM))
    return pa.ListArray.from_arrays(lists.offsets, items, mask=lists.is_null())


def _typed(texts: pa.Array, kinds: int) -> pa.Array:
    for allowed, kind in (
        (0, pa.string()),
        (BOOLEAN, pa.bool_()),
        (INTEGER | LONG_INTEGER, pa.int64()),
        (INTEGER | FRACTION | OTHER_NUMBER, pa.float64()),
    ):
        if not kinds & ~allowed:
            with contextlib.suppress(pa.ArrowInvalid):  # An integer of over 64 bits.
                return texts.cast(kind)
    if kinds & OTHER_NUMBER:
        raise _MixedError
    return texts
