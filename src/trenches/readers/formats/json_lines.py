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
from trenches.readers.formats import json_plain
from trenches.readers.formats.json_bulk import BulkParser, Lines, Parsed
from trenches.readers.formats.json_exact import parse_exactly
from trenches.readers.objects import array_of, text_of
from trenches.readers.request import Request
from trenches.readers.unicode import composed

# Not those of other formats: parsing takes many times the memory of the text.
_CHUNK_BYTES = 2**22
_CELLS_IN_BLOCK = 2**21
_ROWS_IN_BLOCK = 2**16
_MOST_BLANKS_TRIMMED = 16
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
    reader, is_first = _Reader(source, known, request.takes_text), True
    keyless: list[Block] = []

    def parse_ahead(chunk: Chunk) -> tuple[Lines, Parsed | Block | None]:
        lines = _cut(chunks.checked(chunk))
        return lines, reader.parse_ahead(lines)

    if not chunks.is_stream:
        _refuse_too_many_keys(chunks, source)
    texts = chunks.read(_ROWS_IN_BLOCK, size=_CHUNK_BYTES)
    for lines, ahead in request.pool.map(parse_ahead, texts):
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
            Header(parse_exactly(_cut(chunk))[0], source)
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


class _Reader:
    """Turns lines into blocks, under one header that grows as new keys come."""

    def __init__(self, source: str, known: Sequence[str], takes_text: bool) -> None:
        self._header = Header(dict.fromkeys(known), source, is_open=True)
        self._bulk, self._takes_text = BulkParser(), takes_text

    def parse_ahead(self, lines: Lines) -> Parsed | Block | None:
        if self._is_sparse(lines):
            return None
        lines = lines[: self._most_rows()]
        return self._plain_block(lines) or self._bulk.parse_ahead(lines, 2 * _CELLS_IN_BLOCK)

    def _plain_block(self, lines: Lines) -> Block | None:
        if not self._takes_text or not len(lines):
            return None
        header, first = self._header, lines.starts[0]
        grid = json_plain.grid_of(
            lines.text, lines.starts - first, lines.stops - first, header.names
        )
        return grid and Block(header, lines.numbers, "line", grid)

    def _is_sparse(self, lines: Lines) -> bool:
        """Return whether rows hold few of many keys. Arrow's parser pays for every absent one."""
        keys = len(self._header.names)
        return keys > scattered.FEWEST_COLUMNS and (lines.stops - lines.starts).sum() < keys * len(
            lines
        )

    def blocks(self, lines: Lines, ahead: Parsed | Block | None) -> Iterator[Block]:
        start = 0
        while start < len(lines):
            piece = lines[start : start + self._most_rows()]
            if (block := self._block(piece, None if start else ahead)) is not None:
                start += len(piece)
                yield block

    def widened(self, block: Block) -> Block:
        return dataclasses.replace(
            block, header=self._header, arrays=self._by_position({}, len(block))
        )

    def _most_rows(self) -> int:
        return min(_ROWS_IN_BLOCK, _CELLS_IN_BLOCK // max(1, len(self._header.names)))

    def _block(self, lines: Lines, ahead: Parsed | Block | None) -> Block | None:
        """Return None if the lines bring so many new keys that fewer must be taken at a time."""
        faults: dict[int, str] = {}
        is_sparse = self._is_sparse(lines)
        if isinstance(ahead, Block) and ahead.header is self._header and len(ahead) == len(lines):
            return ahead
        if not isinstance(ahead, Parsed):
            if not is_sparse and (plain := self._plain_block(lines)):
                return plain
            ahead = None
        columns = None if is_sparse else self._bulk.parse(lines, 2 * _CELLS_IN_BLOCK, ahead)
        if columns is None:
            values, faults = parse_exactly(lines)
            self._add(list(values))
            if len(lines) > 2 * self._most_rows():
                return None
            if self._is_sparse(lines) and self._takes_text:
                return self._scattered_block(lines, values, faults)
            rows = range(len(lines))
            columns = {
                name: array_of(list(map(by_row.get, rows))) for name, by_row in values.items()
            }
        self._add(list(columns))
        arrays = self._by_position(columns, len(lines))
        return Block(self._header, lines.numbers, "line", arrays=arrays, faults=faults)

    def _scattered_block(
        self, lines: Lines, values: dict[str, dict[int, Any]], faults: dict[int, str]
    ) -> Block:
        lists, rows, columns, texts = {}, list[int](), list[int](), list[str]()
        for name, by_row in values.items():
            column, kinds = self._header.index(name), set(map(type, by_row.values()))
            if list in kinds:
                lists[column] = array_of(list(map(by_row.get, range(len(lines)))))
                continue
            rows += by_row
            columns += [column] * len(by_row)
            texts += [
                v if type(v) is str and v.isascii() else text_of(v) or "" for v in by_row.values()
            ]
        cells = pa.array(
            [text if text.isascii() else composed(text) for text in texts], pa.string()
        )
        shape = len(lines), len(self._header.names)
        grid = scattered.grid_of(np.array(rows, int), np.array(columns, int), cells, shape)
        return Block(self._header, lines.numbers, "line", grid, lists, faults)

    def _add(self, names: list[str]) -> None:
        if new := [name for name in names if name not in self._header]:
            self._header = Header([*self._header.names, *new], self._header.source, is_open=True)

    def _by_position(self, columns: Mapping[str, pa.Array], rows: int) -> dict[int, pa.Array]:
        absent = dict.fromkeys(range(len(self._header.names)), pa.nulls(rows, pa.string()))
        return absent | {self._header.index(name): array for name, array in columns.items()}
