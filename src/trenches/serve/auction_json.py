"""Turns a request's JSON into the text of an auction, with no Python object for a cell.

It gives what parsing would, or None where anything is unusual or wrong. The fastest JSON libraries
take longer to parse an auction than all of scoring it takes this way.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from trenches import limits
from trenches.features.auctions import AuctionText, composed_bytes
from trenches.features.dicts import DictCoder
from trenches.features.schema.schema import BUCKET, NUMERIC, WORDS
from trenches.jit import inline, kernel, outline
from trenches.jit.fixed_types import FixedTypes
from trenches.jit.text import word
from trenches.keys.column_names import normal_name
from trenches.readers.formats.json_scanner import (
    PADDING,
    STAMP,
    KeyTable,
    copy_cell,
    read_row,
)
from trenches.readers.formats.json_values import (
    ANY_KIND,
    CLOSE,
    CLOSE_LIST,
    COLON,
    COMMA,
    FALSE,
    LIST,
    NULL_ITEM,
    ODD,
    OPEN,
    OPEN_LIST,
    OTHER_NUMBER,
    TRUE,
    past_blanks,
    starts_with,
)

_ROWS, _CONTEXT, _UNCERTAINTY = word('"rows"'), word('"context'), word('"uncerta')
_CONTEXT_END, _UNCERTAINTY_END = word('"'), word('inty"')
_MOST_COLUMNS = 1000  # A key that is out of order is searched for among them all.
_SINGLE = ANY_KIND & ~(LIST | NULL_ITEM | OTHER_NUMBER)
_MOST_SPELLINGS = 2 * _MOST_COLUMNS
_OPTION_BYTES, _QUOTE, _BACKSLASH = 1024, ord('"'), ord("\\")
_EMPTY_CELLS = 2**18
"""Room in the text for the ends of cells that rows leave out."""


class _Buffers(NamedTuple):
    data: np.ndarray
    text: np.ndarray
    context_text: np.ndarray
    cells: np.ndarray
    """Those of the rows, then those of the context."""
    every_column: np.ndarray
    options: np.ndarray
    """The body's other keys and values, each followed by a comma, and then a byte 0."""
    value_column: np.ndarray
    """Empty, or the one column whose cells are also written to `values`."""
    values: np.ndarray


class Request(NamedTuple):
    auction: AuctionText
    uncertain: bool
    options: bytes
    """A JSON object of the body's other keys, or nothing."""
    values: bytes
    """Each row's cell of the value column, followed by a byte 0."""


class JsonRequests:
    """For one thread at a time."""

    def __init__(self, coder: DictCoder) -> None:
        self.coder = coder
        numbers = _SINGLE if coder.has_missing_spellings else _SINGLE | OTHER_NUMBER
        takes: dict[str | None, int] = {BUCKET: numbers, NUMERIC: numbers, WORDS: _SINGLE | LIST}
        self._keys = {c.name: (n, takes.get(c.kind, _SINGLE)) for n, c in enumerate(coder.columns)}
        self._columns = {normal_name(name): own for name, own in self._keys.items()}
        self._scan = FixedTypes(_scan)
        self._rows_have = np.empty(0, np.int64)
        """The columns that the last auction's rows had. The next one's likely have the same."""
        self._names: tuple[str, ...] = ()
        self._value: str | None = None
        self._prepare(2**16)

    def _prepare(self, size: int) -> None:
        self._table = KeyTable.of({(key,): own for key, own in self._keys.items()})
        data, text, context, values = np.empty((4, size + _EMPTY_CELLS), np.uint8)
        cells = np.zeros((2, len(self._columns), 4), np.int64)
        self._room = size
        every, options = np.arange(len(self.coder.names)), np.zeros(_OPTION_BYTES, np.uint8)
        value = self._columns.get(normal_name(self._value or ""), ())[:1] if self._value else ()
        self._buffers = _Buffers(
            data, text, context, cells, every, options, np.array(value, int), values
        )

    def take_values(self, name: str) -> bool:
        """Write out that column's cells from now on. Return whether that was so already."""
        before, self._value = self._value, name
        if before != name:
            self._prepare(self._room)
        return before == name

    def accept(self, keys: Iterable[str]) -> None:
        """Take these keys from now on, which a request has been answered with."""
        new = [key for key in keys if key not in self._keys and len(key) <= limits.NAME_BYTES]
        new = list(filter(self.coder.can_pass_over, new))[: _MOST_SPELLINGS - len(self._keys)]
        for key in new:
            unused = len(self._columns), ANY_KIND
            self._keys[key] = self._columns.setdefault(normal_name(key), unused)
        if new:
            self._prepare(self._room)

    def read(self, body: bytes) -> Request | None:
        if not 0 < len(self.coder.names) <= _MOST_COLUMNS:
            return None
        if len(body) > self._room:
            self._prepare(2 * len(body))
        rows, size, shared, is_narrow, uncertain, valued = self._scanned(body, False)
        if rows <= 0:
            return None
        buffers, context = self._buffers, None
        if shared:
            in_rows, in_context = buffers.cells[:, :, STAMP] > 0
            if (in_rows & in_context).any() or shared * rows > limits.MERGED_BYTES:
                return None
            columns = np.flatnonzero(in_rows[: len(buffers.every_column)])
            if not is_narrow or columns.tobytes() != self._rows_have.tobytes():
                self._rows_have = columns
                self._names = tuple(self.coder.names[column] for column in columns)
                rows, size, *_ = self._scanned(body, True)
            context = buffers.context_text[:shared].tobytes()
        text = buffers.text[:size].tobytes()
        if not body.isascii() and composed_bytes(body) is None:  # An unused value counts too.
            return None
        context, own = context and composed_bytes(context), composed_bytes(text)
        options = buffers.options.tobytes().partition(b"\0")[0] if buffers.options[0] else b""
        auction = AuctionText(own or b"", rows, context, self._names)
        values = buffers.values[:valued].tobytes()
        return (
            Request(auction, uncertain, options and b"{%b}" % options[:-1], values) if own else None
        )

    def _scanned(self, body: bytes, is_narrow: bool) -> tuple[int, int, int, bool, bool, int]:
        given = np.frombuffer(body, np.uint8)
        return self._scan.call(given, self._table, self._buffers, self._rows_have, is_narrow)


@inline
def _write_row(
    data: np.ndarray, cells: np.ndarray, columns: np.ndarray, stamp: int, out: np.ndarray, at: int
) -> int:
    for column in columns:
        at = copy_cell(data, cells, column, stamp, out, at)
        out[np.uint64(at)] = 0
        at += 1
    return at


@outline
def _read_rows(
    buffers: _Buffers, at: int, keys: KeyTable, columns: np.ndarray
) -> tuple[int, int, int, int]:
    """Return where the list ends, its number of rows, and the sizes of their text and their values."""
    data, cells, rows, size, valued = buffers.data, buffers.cells[0], 0, 0, 0
    while data[at] == (COMMA if rows else OPEN_LIST) and rows < limits.ROWS_IN_REQUEST:
        first, rows = past_blanks(data, at + 1), rows + 1
        at = read_row(data, first, keys, cells, rows)
        if at == ODD or size + at - first + len(columns) + PADDING > len(buffers.text):
            return ODD, 0, 0, 0
        size = _write_row(data, cells, columns, rows, buffers.text, size)
        valued = _write_row(data, cells, buffers.value_column, rows, buffers.values, valued)
        at = past_blanks(data, at)
    return at + 1 if rows and data[at] == CLOSE_LIST else ODD, rows, size, valued


@inline
def _value_after(data: np.ndarray, at: int) -> int:
    """Return where a key's value starts, or else a place that holds no value."""
    at = past_blanks(data, at)
    return past_blanks(data, at + 1) if data[at] == COLON else len(data) - PADDING


@outline
def _copy_option(data: np.ndarray, at: int, options: np.ndarray) -> int:
    """Add a key with a plain value to the `options`, which a parser checks later. Return its end."""
    size, is_quoted = 0, False
    while options[size]:
        size += 1
    while is_quoted or (data[at] != COMMA and data[at] != CLOSE):
        if not data[at] or data[at] == _BACKSLASH or size + 3 > len(options):
            return ODD
        is_quoted ^= data[at] == _QUOTE
        options[size], size, at = data[at], size + 1, at + 1
    options[size], options[size + 1] = COMMA, 0
    return at


@kernel
def _scan(
    body: np.ndarray, keys: KeyTable, buffers: _Buffers, rows_have: np.ndarray, is_narrow: bool
) -> tuple[int, int, int, bool, bool, int]:
    """Return the rows, the sizes of their text and the context's, `is_narrow`, `uncertainty`, and the
    size of the values.

    Rows that follow a context are narrow: they get cells for the columns in `rows_have` only.
    """
    data, every = buffers.data[: len(body) + PADDING], buffers.every_column
    for i in range(len(body)):
        data[i] = body[i]
    for i in range(len(body), len(data)):
        data[i] = 0
    for column in range(buffers.cells.shape[1]):
        buffers.cells[0, column, STAMP] = buffers.cells[1, column, STAMP] = 0
    at, opener, rows, size, shared, uncertain = past_blanks(data, 0), OPEN, 0, 0, 0, False
    buffers.options[0] = valued = 0
    while data[at] == opener:
        at, opener = past_blanks(data, at + 1), COMMA
        if starts_with(data, at, _ROWS, 6) and not rows:
            is_narrow |= shared > 0
            columns = rows_have if is_narrow else every
            at, rows, size, valued = _read_rows(buffers, _value_after(data, at + 6), keys, columns)
        elif _is_key(data, at, _CONTEXT, _CONTEXT_END, 1) and not shared:
            at = read_row(data, _value_after(data, at + 9), keys, buffers.cells[1], 1)
            if at != ODD:
                shared = _write_row(data, buffers.cells[1], every, 1, buffers.context_text, 0)
        elif _is_key(data, at, _UNCERTAINTY, _UNCERTAINTY_END, 5):
            at = _value_after(data, at + 13)
            uncertain = starts_with(data, at, TRUE, 4)
            at = at + 4 if uncertain else at + 5 if starts_with(data, at, FALSE, 5) else ODD
        else:
            at = _copy_option(data, at, buffers.options)
        if at == ODD:
            return 0, 0, 0, False, False, 0
        at = past_blanks(data, at)
    is_whole = data[at] == CLOSE and past_blanks(data, at + 1) == len(body)
    return rows if is_whole else 0, size, shared, is_narrow, uncertain, valued


@inline
def _is_key(data: np.ndarray, at: int, start: np.uint64, end: np.uint64, more: int) -> bool:
    return starts_with(data, at, start, 8) and starts_with(data, at + 8, end, more)
