"""Splits delimited text into rows and cells, 64 bytes at a time.

It only records where the separators are. Cells are trimmed when they are used, so a quoted cell
is unquoted in place and padded with spaces. A quote counts only at the start of a cell.
"""

import numpy as np
from numpy import uint64

from trenches.jit import inline, kernel, outline
from trenches.jit.machine import load_byte, match_64_bytes, prefetch, trailing_zeros
from trenches.jit.text import NEWLINE, QUOTE, RETURN, SPACE, find_any, is_blank, list_matches

SPARE_BOUNDS = 80
# In place of a row's number of cells.
OPEN_QUOTE, DOUBTFUL_QUOTE, _UNFINISHED = -1, -2, -3
# Whether quotes enclose cells.
NEVER, ALWAYS, UNLESS_IN_DOUBT = range(3)


@inline
def _split_plain_row(
    data: np.ndarray, start: int, delimiter: int, bounds: np.ndarray, first: int, columns: int
) -> tuple[int, int]:
    """Return a row's end and its number of cells, which is 0 if it needs `_split_row`."""
    at = first + 1
    while start + 64 <= len(data) and at <= first + columns:
        prefetch(data, start + 2048)
        prefetch(bounds, 4 * at + 1024)
        ends = match_64_bytes(data, start, NEWLINE) | match_64_bytes(data, start, RETURN)
        ends |= match_64_bytes(data, start, QUOTE)
        separators = match_64_bytes(data, start, delimiter) & (ends - uint64(1)) & ~ends
        at = list_matches(separators, start, bounds, at, 8)
        if ends:
            end = start + trailing_zeros(ends)
            bounds[uint64(at)] = end
            return end, 0 if load_byte(data, end) == QUOTE else at - first
        start += 64
    return start, 0


@inline
def _after_spaces(data: np.ndarray, at: int, delimiter: int) -> int:
    while at < len(data) and load_byte(data, at) == SPACE and delimiter != SPACE:
        at += 1
    return at


@inline
def _ends_line(data: np.ndarray, at: int) -> bool:
    """Return whether the return or newline at `at` is the last byte of its line."""
    return load_byte(data, at) == NEWLINE or at + 1 == len(data) or data[at + 1] != NEWLINE


@inline
def _closing_quote(data: np.ndarray, opening: int) -> tuple[int, int, bool]:
    """Return where a quote closes, the line ends inside it, and whether it holds doubled quotes."""
    at, lines, doubled = opening, 0, False
    while True:
        at = find_any(data, at + 1, QUOTE, NEWLINE, RETURN)
        if at == len(data):
            break
        if load_byte(data, at) != QUOTE:
            lines += _ends_line(data, at)
        elif at + 1 < len(data) and load_byte(data, at + 1) == QUOTE:
            at, doubled = at + 1, True
        else:
            break
    return at, lines, doubled


@outline
def _spans_whole_rows(
    data: np.ndarray, opening: int, closing: int, delimiter: int, cells_before: int, columns: int
) -> bool:
    """Return whether each line of a quoted cell would be a row if its quotes were only text."""
    at, cells = opening, cells_before + 1
    while at <= closing:
        start, end = at, find_any(data, at, NEWLINE, RETURN, RETURN)
        for place in range(start, end):
            cells += load_byte(data, place) == delimiter
        if cells != columns and not _is_empty(data, start, end, delimiter):
            return False
        at, cells = end + 1, 1
    return True


@outline
def _unquote(data: np.ndarray, opening: int, closing: int) -> None:
    read, write = opening + 1, opening + 1
    while read < closing:
        data[write] = data[read]
        read += 2 if data[read] == QUOTE else 1
        write += 1
    for padding in range(write, closing):
        data[padding] = SPACE


@outline
def _split_row(
    data: np.ndarray,
    start: int,
    delimiter: int,
    final: bool,
    quoting: int,
    bounds: np.ndarray,
    first: int,
    columns: int,
    quotes: np.ndarray,
) -> tuple[int, int, int]:
    """Return any row's end, its number of cells, and the number of line ends inside its quotes."""
    at, cells, inner_lines, quoted = start, 0, 0, 0
    while True:
        end, opening = -1, _after_spaces(data, at, delimiter)
        if quoting != NEVER and opening < len(data) and load_byte(data, opening) == QUOTE:
            closing, lines, doubled = _closing_quote(data, opening)
            if closing == len(data) and not final:
                return start, _UNFINISHED, 0
            after = _after_spaces(data, closing + 1, delimiter)
            follower = load_byte(data, after) if after < len(data) else NEWLINE
            if closing < len(data) and follower in (delimiter, NEWLINE, RETURN):
                may_be_stray = quoting == UNLESS_IN_DOUBT and lines > 0 and cells < columns
                if may_be_stray and _spans_whole_rows(
                    data, opening, closing, delimiter, cells, columns
                ):
                    return after, DOUBTFUL_QUOTE, 0
                end, inner_lines = after, inner_lines + lines
                if quoted < len(quotes):
                    quotes[quoted, 0], quotes[quoted, 1] = opening, closing
                    quotes[quoted, 2] = doubled
                    quoted += 1
            elif closing == len(data) or lines:
                # Going on would swallow the rows up to some later quote.
                return find_any(data, opening, NEWLINE, RETURN, RETURN), OPEN_QUOTE, inner_lines
        if end < 0:
            end = find_any(data, at, delimiter, NEWLINE, RETURN)
        cells += 1
        if cells <= columns:
            bounds[first + cells] = end
        if end == len(data) or load_byte(data, end) != delimiter:
            break
        at = end + 1
    # Last, so that a bad row keeps its quotes.
    for i in range(quoted):
        if quotes[i, 2]:
            _unquote(data, quotes[i, 0], quotes[i, 1])
        data[quotes[i, 0]] = data[quotes[i, 1]] = SPACE
    return end, cells, inner_lines


@inline
def _is_empty(data: np.ndarray, start: int, end: int, delimiter: int) -> bool:
    while start < end and (is_blank(load_byte(data, start)) or data[start] == delimiter):
        start += 1
    return start == end


@kernel
def split_rows(
    data: np.ndarray,
    line: int,
    final: bool,
    delimiter: int,
    quoting: int,
    columns: int,
    keep_empty_rows: bool,
    bounds: np.ndarray,
    lines: np.ndarray,
    cell_counts: np.ndarray,
    quotes: np.ndarray,
) -> tuple[int, int, int]:
    """Fill `columns + 1` bounds for each row, until the text or the room for rows ends.

    Return the number of rows, and the byte and line where it stopped. Blank lines are no rows.
    """
    rows = start = 0
    while start < len(data) and rows < len(lines):
        first, inner_lines = rows * (columns + 1), 0
        starts_quoted = load_byte(data, start) == QUOTE
        end, cells = _split_plain_row(data, start, delimiter, bounds, first, columns)
        if cells == 0:
            end, cells, inner_lines = _split_row(
                data, start, delimiter, final, quoting, bounds, first, columns, quotes
            )
        if cells == _UNFINISHED:
            break
        is_row = keep_empty_rows and cells == columns and (columns > 1 or starts_quoted)
        if is_row or not _is_empty(data, start, end, delimiter):
            bounds[first] = start - 1
            for missing in range(max(cells, 0), columns):
                bounds[first + missing + 1] = end
            lines[rows], cell_counts[rows] = line, cells
            rows += 1
        line += 1 + inner_lines
        start = min(len(data), end + 1 if end == len(data) or _ends_line(data, end) else end + 2)
    return rows, start, line
