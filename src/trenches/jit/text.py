"""Text as kernels see it: UTF-8 bytes, and cells that are spans of them."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy import uint64

from trenches.jit import inline, methods
from trenches.jit.machine import (
    count_ones,
    load_byte,
    match_64_bytes,
    prefetch,
    signed,
    trailing_zeros,
    unsigned,
)

TAB, NEWLINE, RETURN, SPACE, QUOTE, PLUS, MINUS, POINT, ZERO = b'\t\n\r "+-.0'
_COUNTING = np.arange(2**16, dtype=np.int32)
"""Shared by grids, none of which writes to its `firsts`."""


def word(text: str) -> uint64:
    """Up to eight characters as `short_word` gives them."""
    return uint64(int.from_bytes(text.encode(), "little"))


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles anew for a writable array, so all text is handed over read-only."""
    view = array.view()
    view.flags.writeable = False
    return view


def bytes_of(buffer: bytes | bytearray | pa.Buffer | None) -> np.ndarray:
    return read_only(np.frombuffer(buffer or b"", np.uint8))


@methods
class Grid(NamedTuple):
    """Rows and columns of text cells. A row's bounds start at `bounds[firsts[row]]`.

    A cell runs from `gap` bytes after one bound up to the next: 1 in a delimited file, whose
    bounds are its separators, and 0 in an Arrow array, which is a grid of one column.
    """

    data: np.ndarray
    bounds: np.ndarray
    firsts: np.ndarray
    gap: int

    def span(self, row: int, column: int) -> tuple[int, int]:
        index = self.firsts[uint64(row)] + column
        return signed(self.bounds[uint64(index)] + self.gap), signed(self.bounds[uint64(index + 1)])

    def fetch_ahead(self, row: int, column: int) -> None:
        """Prefetch cells of later rows, for a loop down one column of a wide grid."""
        if row + 32 < len(self.firsts):
            prefetch(self.bounds, 4 * (self.firsts[uint64(row + 32)] + column))
            prefetch(self.data, self.span(row + 16, column)[0])

    def size(self, column: int) -> int:
        """At least the bytes in a column."""
        return int(
            (self.bounds[self.firsts + column + 1] - self.bounds[self.firsts + column]).sum()
        )

    def rows(self, rows: slice | np.ndarray) -> Self:
        return self._replace(firsts=self.firsts[rows])

    def column(self, column: int) -> Self:
        """Return a grid whose first column is that one."""
        return self._replace(firsts=self.firsts + np.int32(column))

    @classmethod
    def of(cls, texts: pa.Array) -> Self:
        """A view of an Arrow string or binary array that has no nulls."""
        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets or bytes(4), np.int32, len(texts) + 1, 4 * texts.offset)
        rows = len(texts)
        firsts = _COUNTING[:rows] if rows <= len(_COUNTING) else np.arange(rows, dtype=np.int32)
        return cls(bytes_of(data), read_only(bounds), firsts, 0)


def as_arrow(data: np.ndarray, offsets: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data[: offsets[-1]])]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


@inline
def is_blank(byte: int) -> bool:
    return byte == SPACE or TAB <= byte <= RETURN


@inline
def is_digit(byte: int) -> bool:
    return unsigned(byte - ZERO) <= unsigned(9)


@inline
def trimmed(data: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    while start < stop and is_blank(load_byte(data, start)):
        start += 1
    while start < stop and is_blank(load_byte(data, stop - 1)):
        stop -= 1
    return start, max(start, stop)


@inline
def find_any(data: np.ndarray, start: int, first: int, second: int, third: int) -> int:
    """Where one of three bytes next occurs, or the end of the data."""
    while start + 64 <= len(data):
        found = match_64_bytes(data, start, first) | match_64_bytes(data, start, second)
        found |= match_64_bytes(data, start, third)
        if found:
            return start + trailing_zeros(found)
        start += 64
    while start < len(data):
        byte = load_byte(data, start)
        if (byte == first) | (byte == second) | (byte == third):
            break
        start += 1
    return start


@inline
def list_matches(found: uint64, start: int, out: np.ndarray, at: int, step: int) -> int:
    """Write where the matches of 64 bytes from `start` are, from `out[at]` on, and return their end.

    It writes a multiple of `step`, since too many cost less than a branch on how many there are.
    """
    count = count_ones(found)
    for group in range(0, count, step):
        for i in range(step):
            out[uint64(at + group + i)] = start + trailing_zeros(found)
            found &= found - uint64(1)
    return at + count


@inline
def copy_bytes(data: np.ndarray, start: int, stop: int, out: np.ndarray, at: int) -> int:
    for i in range(stop - start):
        out[uint64(at + i)] = load_byte(data, start + i)
    return at + max(0, stop - start)
