"""CSV, TSV and their relatives."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trenches.errors import DataError, Place
from trenches.jit.memory import pooled
from trenches.jit.text import Grid, read_only
from trenches.keys.column_names import normal_name
from trenches.readers.block import Block, Header
from trenches.readers.chunks import Chunk, Chunks
from trenches.readers.formats import tokenizer
from trenches.readers.formats.header import FirstRow, find_header
from trenches.readers.request import Request
from trenches.readers.tables import most_rows, rows_in_block

OPEN_QUOTE_FAULT = (
    "a quote opens a cell and does not close it. If it is only text, say --no-quotes."
)
_TITLE_LINES_AWAITED = 10
_QUOTING = {False: tokenizer.NEVER, True: tokenizer.ALWAYS, None: tokenizer.UNLESS_IN_DOUBT}


def read_delimited(chunks: Chunks, source: str, request: Request) -> Iterator[Block]:
    if (first_row := _first_row(chunks, source, request)) is None:
        return
    has_header = request.settings.header
    names = first_row.cells if has_header else [f"c{i}" for i in range(len(first_row.cells))]
    header = Header(names, source)
    if first_row.has_title:
        request.notices.note(
            f"{source}: the header is on line {first_row.lines_before + 1}; "
            "the lines above it are not read.",
            about="title",
        )
    # Where there are no labels, a row of bare separators is an impression with nothing known.
    keep_empty_rows = not any(label in header for label in request.labels)
    splitter = _Splitter(
        header, first_row.delimiter, _QUOTING[request.settings.quotes], keep_empty_rows
    )

    def split_ahead(chunk: Chunk) -> tuple[Chunk, _Split]:
        """Split a chunk on the guess that it does not start inside a quoted cell."""
        chunk = chunks.checked(chunk)
        return chunk, splitter.split(chunk)

    rest: Chunk | None = None
    texts = chunks.read(rows_in_block(len(names)), first_row.lines_through if has_header else 0)
    for chunk, guess in request.pool.map(split_ahead, texts):
        split = splitter.split(rest.followed_by(chunk)) if rest else guess
        while True:
            if split.error:
                raise split.error
            if split.block:
                yield split.block
            if not (rest := split.rest) or not split.is_full:
                break
            split = splitter.split(rest)
        if rest:
            chunks.check_length(len(rest.data), rest.line)


def _first_row(chunks: Chunks, source: str, request: Request) -> FirstRow | None:
    settings = request.settings
    delimiter = settings.delimiter or ("\t" if settings.format == "tsv" else None)
    expected = request.labels | request.columns if settings.header else frozenset()
    for chunk in chunks.peek():
        text = str(chunk.data.data, "utf-8")
        if found := find_header(text, delimiter, expected, settings.quotes is not False):
            if any("\0" in cell for cell in found.cells):
                raise DataError(
                    "this is not UTF-8 text. Name its encoding with --encoding, such as "
                    "utf-16-le, or its format with --format.",
                    place=Place(source, found.lines_before + 1),
                )
            is_named = not expected or any(normal_name(cell) in expected for cell in found.cells)
            # On a stream, a title may arrive before the header does.
            if is_named or chunk.is_last or text.count("\n") > _TITLE_LINES_AWAITED:
                return found
            continue
        if text.strip(' \t\r\n,;|"'):
            raise DataError("a cell is too long to be a column's name.", place=Place(source, 1))
    return None


class _Split(NamedTuple):
    block: Block
    rest: Chunk | None
    """The text that is left: a row whose quoted cell is still open, unless the block `is_full`."""
    is_full: bool
    error: DataError | None
    """Not raised yet, because the chunk may turn out to start inside a quoted cell."""


@dataclasses.dataclass
class _Splitter:
    header: Header
    delimiter: str
    quoting: int
    keep_empty_rows: bool

    def split(self, chunk: Chunk) -> _Split:
        """Return the chunk's first block. The chunk is left unchanged, to be split again if need be."""
        header, data, columns = self.header, chunk.data, len(self.header.names)
        if chunk.has_quotes and self.quoting != tokenizer.NEVER:  # They are removed in place.
            data = pooled(len(data), np.uint8)
            data[:] = chunk.data
        most = min(most_rows(columns), chunk.line_ends + 1)
        bounds = pooled(most * (columns + 1) + tokenizer.SPARE_BOUNDS, np.int32)
        places, cell_counts = np.empty(most, np.int64), np.empty(most, np.int32)
        rows, stop, line = tokenizer.split_rows(
            data, chunk.line, chunk.is_last, ord(self.delimiter), self.quoting, columns,
            self.keep_empty_rows, bounds, places, cell_counts, np.empty((columns, 3), np.int64),
        )  # fmt: skip
        places, cell_counts, error = places[:rows], cell_counts[:rows], None
        bad = np.flatnonzero(cell_counts != columns)
        if len(doubtful := bad[cell_counts[bad] == tokenizer.DOUBTFUL_QUOTE]):
            error = DataError(
                "a quoted cell runs over several lines, each of which could be a row. Say "
                "--no-quotes if quotes are ordinary characters in this file, or --quotes if they "
                "enclose cells.",
                place=Place(header.source, int(places[doubtful[0]])),
            )
        faults = {} if error else {int(places[i]): _fault(int(cell_counts[i]), header) for i in bad}
        firsts = np.arange(0, rows * (columns + 1), columns + 1, dtype=np.int32)
        grid = Grid(read_only(data), read_only(bounds), firsts, 1)
        block = Block(header, places, "line", grid, faults=faults, delimiter=self.delimiter)
        line_ends = chunk.line_ends - (line - chunk.line)
        rest = chunk._replace(data=chunk.data[stop:], line=line, line_ends=line_ends)
        return _Split(block, rest if len(rest.data) else None, rows == most, error)


def _fault(cells: int, header: Header) -> str:
    columns = len(header.names)
    if cells == tokenizer.OPEN_QUOTE:
        return OPEN_QUOTE_FAULT
    if cells > columns:
        return f"too many cells: {cells}, for {columns} columns. Cell {columns + 1} has no column."
    return f"too few cells: {cells}, for {columns} columns. It ends before column {header.names[cells]!r}."
