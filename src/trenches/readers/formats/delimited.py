"""CSV, TSV and their relatives."""

from collections.abc import Iterator

import numpy as np

from trenches.errors import DataError
from trenches.jit.memory import pooled
from trenches.jit.text import Grid, read_only
from trenches.keys.column_names import normal_name
from trenches.readers.block import Block, Header
from trenches.readers.chunks import Chunks
from trenches.readers.formats import tokenizer
from trenches.readers.formats.header import FirstRow, find_header
from trenches.readers.request import Request

_CELLS_IN_BLOCK = 2**20
_ROWS_IN_BLOCK = 2**16
_TITLE_LINES_AWAITED = 10
_QUOTING = {False: tokenizer.NEVER, True: tokenizer.ALWAYS, None: tokenizer.UNLESS_IN_DOUBT}


def read_delimited(chunks: Chunks, source: str, request: Request) -> Iterator[Block]:
    first = _first_row(chunks, source, request)
    if first is None:
        return
    first_row, data = first
    has_header = request.settings.header
    names = first_row.cells if has_header else [f"c{i}" for i in range(len(first_row.cells))]
    header = Header(names, source)
    if first_row.titled:
        request.notices.note(
            f"{source}: the header is on line {first_row.lines_before + 1}; "
            "the lines above it are not read.",
            about="title",
        )
    if has_header:
        lines = data.tobytes().splitlines(keepends=True)[: first_row.lines_through]
        size = sum(map(len, lines))
        chunks.consume(size, len(lines))
        data = data[size:]
    # Where there are no labels, a row of bare separators is an impression with nothing known.
    keep_empty_rows = not any(label in header for label in request.labels)
    quoting = _QUOTING[request.settings.quotes]
    while True:
        yield from _blocks(data, chunks, header, first_row.delimiter, quoting, keep_empty_rows)
        if chunks.ended:
            return
        data = chunks.read()


def _first_row(chunks: Chunks, source: str, request: Request) -> tuple[FirstRow, np.ndarray] | None:
    settings = request.settings
    delimiter = settings.delimiter or ("\t" if settings.format == "tsv" else None)
    landmarks = request.labels | request.columns if settings.header else frozenset()
    while not chunks.ended:
        data = chunks.read()
        text = str(data.data, "utf-8")
        if found := find_header(text, delimiter, landmarks, settings.quotes is not False):
            if any("\0" in cell for cell in found.cells):
                raise DataError(
                    f"{source}, line {found.lines_before + 1}: this is not UTF-8 text. Name its "
                    "encoding with --encoding, such as utf-16-le, or its format with --format."
                )
            is_named = not landmarks or any(normal_name(cell) in landmarks for cell in found.cells)
            # On a stream, a title may arrive before the header does.
            if is_named or chunks.ended or text.count("\n") > _TITLE_LINES_AWAITED:
                return found, data
            continue
        if text.strip(' \t\r\n,;|"'):
            raise DataError(f"{source}, line 1: a cell is too long to be a column's name.")
    return None


def _blocks(
    data: np.ndarray,
    chunks: Chunks,
    header: Header,
    delimiter: str,
    quoting: int,
    keep_empty_rows: bool,
) -> Iterator[Block]:
    columns, start = len(header.names), 0
    quotes = np.empty((columns, 3), np.int64)
    while start < len(data):
        most = min(_CELLS_IN_BLOCK // columns, _ROWS_IN_BLOCK, len(data) - start)
        bounds = pooled(most * (columns + 1) + tokenizer.SPARE_BOUNDS, np.int32)
        lines, cell_counts = np.empty(most, np.int64), np.empty(most, np.int32)
        rows, stop, line_count = tokenizer.split_rows(
            data,
            start,
            chunks.ended,
            ord(delimiter),
            quoting,
            columns,
            keep_empty_rows,
            bounds,
            lines,
            cell_counts,
            quotes,
        )
        if stop == start:
            return
        places = lines[:rows] + chunks.line
        if len(doubtful := places[cell_counts[:rows] == tokenizer.DOUBTFUL_QUOTE]):
            raise DataError(
                f"{header.source}, line {doubtful[0]}: a quoted cell runs over several lines, each "
                "of which could be a row. Say --no-quotes if quotes are ordinary characters in "
                "this file, or --quotes if they enclose cells."
            )
        chunks.consume(stop - start, line_count)
        start = stop
        faults = {
            int(places[row]): _fault(int(cell_counts[row]), header)
            for row in np.flatnonzero(cell_counts[:rows] != columns)
        }
        firsts = np.arange(rows, dtype=np.int32) * (columns + 1)
        grid = Grid(read_only(data), read_only(bounds), firsts, 1)
        if rows:
            yield Block(header, places, "line", grid, faults=faults, delimiter=delimiter)


def _fault(cells: int, header: Header) -> str:
    columns = len(header.names)
    if cells == tokenizer.OPEN_QUOTE:
        return "a quote opens a cell and does not close it. If it is only text, say --no-quotes."
    if cells > columns:
        return f"too many cells: {cells}, for {columns} columns. Cell {columns + 1} has no column."
    return f"too few cells: {cells}, for {columns} columns. It ends before column {header.names[cells]!r}."
