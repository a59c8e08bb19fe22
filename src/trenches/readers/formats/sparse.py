"""Sparse text (Vowpal Wabbit, libsvm, libffm) as lines, each cut into four cells.

The cells are the label with what follows it, the tag's marker, the tag, and the features.
"""

from collections.abc import Iterator

import numpy as np

from trenches.jit import inline, kernel
from trenches.jit.machine import load_byte
from trenches.jit.memory import pooled
from trenches.jit.text import NEWLINE, RETURN, Grid, find_any, is_blank, read_only, trimmed, word
from trenches.keys.hashing import short_word
from trenches.readers.block import Block, Header
from trenches.readers.chunks import Chunk, Chunks
from trenches.readers.read_ahead import ReadAhead, started
from trenches.readers.tables import most_rows, rows_in_block

HEAD, MARKER, TAG, BODY = range(4)
BAR, COLON, _APOSTROPHE, _HASH = b"|:'#"

_QID = word("qid:")


def read_lines(chunks: Chunks, source: str, form: str, pool: ReadAhead) -> Iterator[Block]:
    header = Header(["", "", "tag" if form == "vw" else "qid", ""], source, sparse=form)

    def split(chunk: Chunk) -> Iterator[Block]:
        return started(_blocks(chunks.checked(chunk), header))

    for blocks in pool.map(split, chunks.read(rows_in_block(1))):
        yield from blocks


def _blocks(chunk: Chunk, header: Header) -> Iterator[Block]:
    data, start, line = read_only(chunk.data), 0, chunk.line
    most = min(most_rows(1), chunk.line_ends + 1)
    while start < len(data):
        bounds = pooled(most * (BODY + 2), np.int32).reshape(most, -1)
        places = pooled(most, np.int64)
        rows, start, line = _split_lines(data, start, line, header.sparse == "vw", bounds, places)
        if rows:
            firsts = np.arange(0, rows * (BODY + 2), BODY + 2, dtype=np.int32)
            grid = Grid(data, read_only(bounds[:rows].ravel()), firsts, 0)
            yield Block(header, places[:rows], "line", grid)


@inline
def word_end(data: np.ndarray, at: int, stop: int) -> int:
    while at < stop and not is_blank(load_byte(data, at)):
        at += 1
    return at


@inline
def _cut_vw(data: np.ndarray, start: int, stop: int) -> tuple[int, int, int]:
    """Return where the marker, the tag and the features start.

    The last word before the first bar is the tag if it touches the bar or starts with '.
    """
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
    data: np.ndarray, at: int, line: int, is_vw: bool, bounds: np.ndarray, lines: np.ndarray
) -> tuple[int, int, int]:
    """Return the number of rows, and the byte and line where it stopped. Blank lines are no rows."""
    rows = 0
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
