"""Sparse text (Vowpal Wabbit, libsvm, libffm) as lines, each cut into four cells.

The cells are the label with what follows it, the tag's marker, the tag, and the features.
"""

from collections.abc import Iterator

import numpy as np

from trenches.jit import inline, kernel
from trenches.jit.machine import load_byte
from trenches.jit.text import NEWLINE, RETURN, Grid, find_any, is_blank, read_only, trimmed, word
from trenches.keys.hashing import short_word
from trenches.readers.block import Block, Header
from trenches.readers.chunks import Chunks

HEAD, MARKER, TAG, BODY = range(4)
BAR, COLON, _APOSTROPHE, _HASH = b"|:'#"

_QID = word("qid:")
_ROWS_IN_BLOCK = 2**16


def read_lines(chunks: Chunks, source: str, form: str) -> Iterator[Block]:
    header = Header(["", "", "tag" if form == "vw" else "qid", ""], source, sparse=form)
    while not chunks.ended:
        data, start = read_only(chunks.read()), 0
        while start < len(data):
            most = min(_ROWS_IN_BLOCK, len(data) - start)
            bounds, lines = np.empty((most, BODY + 2), np.int32), np.empty(most, np.int64)
            rows, stop, line_count = _split_lines(data, start, form == "vw", bounds, lines)
            places = lines[:rows] + chunks.line
            chunks.consume(stop - start, line_count)
            start = stop
            if rows:
                firsts = np.arange(rows, dtype=np.int32) * (BODY + 2)
                grid = Grid(data, read_only(bounds[:rows].flatten()), firsts, 0)
                yield Block(header, places, "line", grid)


@inline
def word_end(data: np.ndarray, at: int, stop: int) -> int:
    while at < stop and not is_blank(load_byte(data, at)):
        at += 1
    return at


@inline
def _cut_vw(data: np.ndarray, start: int, stop: int) -> tuple[int, int, int]:
    """The last word before the first bar is the tag if it touches the bar or starts with '."""
    bar = min(stop, find_any(data, start, BAR, NEWLINE, RETURN))
    end = first = trimmed(data, start, bar)[1]
    while first > start and not is_blank(load_byte(data, first - 1)):
        first -= 1
    if first < end and load_byte(data, first) == _APOSTROPHE:
        return first, first + 1, bar
    first = first if end == bar < stop else bar
    return first, first, bar


@inline
def _cut_libsvm(data: np.ndarray, start: int, stop: int) -> tuple[int, int, int]:
    end = word_end(data, start, stop)
    if find_any(data, start, COLON, NEWLINE, RETURN) < end:
        end = start  # No label.
    second = trimmed(data, end, stop)[0]
    if second + 4 <= stop and short_word(data, second, 4) == _QID:
        return second, second + 4, word_end(data, second, stop)
    return end, end, end


@kernel
def _split_lines(
    data: np.ndarray, at: int, is_vw: bool, bounds: np.ndarray, lines: np.ndarray
) -> tuple[int, int, int]:
    """Returns the rows found, where it stopped, and the lines passed. Blank lines are not rows."""
    rows = line = 0
    while at < len(data) and rows < len(lines):
        end = find_any(data, at, NEWLINE, RETURN, RETURN if is_vw else _HASH)
        start, stop = trimmed(data, at, end)
        if start < stop:
            cuts = _cut_vw(data, start, stop) if is_vw else _cut_libsvm(data, start, stop)
            bounds[rows, HEAD], bounds[rows, BODY + 1], lines[rows] = start, stop, line
            bounds[rows, MARKER], bounds[rows, TAG], bounds[rows, BODY] = cuts
            rows += 1
        end = find_any(data, end, NEWLINE, RETURN, RETURN)
        is_pair = end + 1 < len(data) and data[end] == RETURN and data[end + 1] == NEWLINE
        at, line = min(len(data), end + 1 + is_pair), line + 1
    return rows, at, line
