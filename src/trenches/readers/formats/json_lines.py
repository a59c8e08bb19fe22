"""JSON Lines: an object on each line, whose keys may come and go."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.errors import DataError, Place
from trenches.jit import kernel
from trenches.jit.text import NEWLINE, RETURN, SPACE, TAB, find_any, read_only
from trenches.readers import scattered
from trenches.readers.block import Block, Header
from trenches.readers.chunks import Chunk, Chunks
from trenches.readers.formats.json_blocks import Lines, Scanner
from trenches.readers.formats.json_parser import Columns
from trenches.readers.objects import array_of, is_large_float, large_floats, text_of
from trenches.readers.request import Request
from trenches.readers.unicode import composed

# Not those of other formats: parsing takes many times the memory of the text.
_CHUNK_BYTES = 2**22
_CELLS_IN_BLOCK = 2**21
_ROWS_IN_BLOCK = 2**16
_MOST_BLANKS_TRIMMED = 16
_LINES_FOR_KEYS = 64
_KEY = re.compile(rb'"[^"]*+"(?=:)')
_NOT_LINES = {
    rb"\[\s*(\{|$)": "one JSON array, not JSON Lines. Convert it with: jq -c '.[]'",
    rb'\{[^\n]*(?<![}\s])\s*\n\s*["}]|\{\s*$|\{[^\n]*\[\s*\n': (
        "JSON with an object over several lines, not JSON Lines. Convert it with: jq -c ."
    ),
}


def read_json_lines(
    chunks: Chunks, source: str, request: Request, known: Sequence[str] = ()
) -> Iterator[Block]:
    """`known` are columns that count as there, though no line has had them yet."""
    reader, is_first = _Reader(source, known, request), True
    keyless: list[Block] = []

    def scan_ahead(chunk: Chunk) -> tuple[Lines, Block | None]:
        lines = _cut(chunks.checked(chunk))
        return lines, reader.scanned(lines)[0]

    if not chunks.is_stream:
        _refuse_too_many_keys(chunks, source)
    texts = chunks.read(_ROWS_IN_BLOCK, size=_CHUNK_BYTES)
    for lines, ahead in request.pool.map(scan_ahead, texts):
        if is_first and len(lines):
            _refuse_plain_json(lines, source)
            is_first = False
        for block in reader.blocks(lines, ahead):
            if len(block.header.names) > limits.MANY_KEYS:
                request.notices.warn(
                    f"{source} has more than {limits.MANY_KEYS:,} different keys, and each is a "
                    "column. If they are values, such as ids, put them in a list under one key.",
                    about="many keys",
                )
            if block.header.names:
                yield from (reader.widened(each) for each in keyless)
                keyless.clear()
                yield block
            elif block.faults and not request.settings.skip_bad_rows:
                raise _first_fault(block)
            else:  # Held until there are keys, or the error would be a missing label.
                keyless.append(block)
    for block in keyless:
        if block.faults:
            raise _first_fault(block)
        yield block


def _refuse_too_many_keys(chunks: Chunks, source: str) -> None:
    """Look ahead while new keys pour in, to meet the limit before time is spent on each column."""
    before = 0
    for chunk in chunks.peek():
        keys = len(set(_KEY.findall(chunk.data.data)))  # A quick estimate.
        if keys > limits.COLUMNS:
            Header(Columns(_cut(chunk), set()).values, source)
        if keys > limits.COLUMNS or keys - before <= limits.MANY_KEYS:
            return
        before = keys


def _first_fault(block: Block) -> DataError:
    line = min(block.faults)
    return DataError(block.faults[line], place=Place(block.header.source, line))


def _refuse_plain_json(lines: Lines, source: str) -> None:
    start = lines[:2].text[:4096].tobytes()
    for pattern, what in _NOT_LINES.items():
        if re.match(pattern, start.lstrip()):
            raise DataError(f"this is {what}", place=Place(source, int(lines.numbers[0])))


@kernel
def _find_line_ends(data: np.ndarray, out: np.ndarray) -> None:
    at = 0
    for line in range(len(out)):
        at = find_any(data, at, NEWLINE, RETURN, RETURN)
        at += at + 1 < len(data) and data[at] == RETURN and data[at + 1] == NEWLINE
        out[line], at = at, at + 1


def _cut(chunk: Chunk) -> Lines:
    """Return the lines that are not blank, trimmed."""
    data, stops = chunk.data, np.empty(chunk.line_ends, np.int64)
    _find_line_ends(read_only(data), stops)
    starts, stops = np.append(0, stops + 1), np.append(stops, len(data))
    for bounds, step in (stops, -1), (starts, 1):
        rows = np.arange(len(starts))
        for _ in range(_MOST_BLANKS_TRIMMED):
            rows = rows[starts[rows] < stops[rows]]
            rows = rows[np.isin(data[bounds[rows] + min(step, 0)], (SPACE, TAB, RETURN))]
            bounds[rows] += step
            if not len(rows):
                break
        for row in rows:
            if not data[starts[row] : stops[row]].tobytes().strip():
                stops[row] = starts[row]
    rows = np.flatnonzero(starts < stops)
    return Lines(data, starts[rows], stops[rows], rows + chunk.line)


def _needs_array(values: dict[int, Any], rows: int) -> bool:
    """Return whether a column is well filled, or has values that text cannot stand for."""
    return 8 * len(values) > rows or any(
        type(v) is list or is_large_float(v) for v in values.values()
    )


class _Reader:
    """Turns lines into blocks, under one header that grows as new keys come."""

    def __init__(self, source: str, known: Sequence[str], request: Request) -> None:
        self._header = Header(dict.fromkeys(known), source, is_open=True)
        self._scanner, self._request = Scanner(self._header, {}), request
        self._objects: set[str] = set()

    def scanned(self, lines: Lines) -> tuple[Block | None, Lines]:
        """Return the first block of the lines, or None and those that the scanner gave up on."""
        lines = lines[: self._most_rows()]
        if not len(lines) or self._is_sparse(lines):
            return None, lines[:0]
        return self._scanner.block(lines, self._request.takes_text)

    def _is_sparse(self, lines: Lines) -> bool:
        """Return whether rows hold few of many keys. A grid pays for every absent one."""
        keys, size = len(self._header.names), (lines.stops - lines.starts).sum()
        return bool(keys > scattered.FEWEST_COLUMNS and size < keys * len(lines))

    def blocks(self, lines: Lines, ahead: Block | None) -> Iterator[Block]:
        start = 0
        while start < len(lines):
            piece = lines[start : start + _ROWS_IN_BLOCK]
            if not self._is_sparse(piece):
                piece = piece[: self._most_rows()]
            block = self._block(piece, None if start else ahead)
            if block is not None:
                start += len(block)
                yield block

    def widened(self, block: Block) -> Block:
        return dataclasses.replace(
            block, header=self._header, arrays=self._by_position({}, len(block))
        )

    def _most_rows(self) -> int:
        return min(_ROWS_IN_BLOCK, _CELLS_IN_BLOCK // max(1, len(self._header.names)))

    def _block(self, lines: Lines, ahead: Block | None) -> Block | None:
        """Return None if the lines bring so many new keys that fewer must be taken at a time."""
        if ahead and ahead.header is self._header and len(ahead) == len(lines):
            return ahead
        tried = _LINES_FOR_KEYS
        while not self._is_sparse(lines):
            if len(lines) > self._most_rows():
                return None
            block, odd = self.scanned(lines)
            if block:
                return block
            if not self._learn_keys(Columns(odd[:tried], self._objects)):
                break
            tried *= 8
        return self._parsed(lines)

    def _learn_keys(self, columns: Columns) -> bool:
        """Return whether any was new."""
        header, paths = self._header, self._scanner.paths
        if new := [name for name in columns.values if name not in header]:
            self._header = Header([*header.names, *new], header.source, is_open=True)
        elif columns.paths.keys() <= paths.keys():
            return False
        self._scanner = Scanner(self._header, paths | columns.paths)
        return True

    def _parsed(self, lines: Lines) -> Block:
        """Return the block of the lines, or of the first ones if all would make it too large."""
        columns = Columns(lines, self._objects)
        self._learn_keys(columns)
        values, is_sparse = columns.values, self._is_sparse(lines)
        whole = [n for n, own in values.items() if not is_sparse or _needs_array(own, len(lines))]
        rows = range(min(len(lines), 2 * _CELLS_IN_BLOCK // max(1, len(whole))))
        if len(rows) < len(lines):
            return self._parsed(lines[: len(rows)])
        cells = {name: list(map(values.pop(name).get, rows)) for name in whole}
        typed = {name: array_of(own, self._request.items_in) for name, own in cells.items()}
        arrays = (
            self._scattered(typed, values, len(rows))
            if is_sparse
            else self._by_position(typed, len(rows))
        )
        faults = {int(lines.numbers[row]): fault for row, fault in columns.faults.items()}
        large = large_floats(cells, lines.numbers)
        return Block(self._header, lines.numbers, "line", None, arrays, faults, large_floats=large)

    def _scattered(
        self, whole: dict[str, pa.Array], others: dict[str, dict[int, Any]], length: int
    ) -> Mapping[int, pa.Array]:
        index = self._header.index
        rows = np.array([row for own in others.values() for row in own], int)
        columns = np.array(list(map(index, others)), int).repeat(list(map(len, others.values())))
        texts = [composed(text_of(v) or "") for own in others.values() for v in own.values()]
        shape, arrays = (length, len(self._header.names)), {index(n): a for n, a in whole.items()}
        return scattered.Scattered.of(shape, arrays, rows, columns, pa.array(texts, pa.string()))

    def _by_position(self, columns: Mapping[str, pa.Array], rows: int) -> dict[int, pa.Array]:
        absent = dict.fromkeys(range(len(self._header.names)), pa.nulls(rows, pa.string()))
        return absent | {self._header.index(name): array for name, array in columns.items()}
