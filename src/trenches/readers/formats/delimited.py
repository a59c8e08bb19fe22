"""CSV, TSV and their relatives."""

import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trenches.errors import DataError, Place, quoted
from trenches.jit.memory import pooled
from trenches.jit.text import Grid, read_only
from trenches.keys.column_names import normal_name
from trenches.readers.block import Block, Header
from trenches.readers.chunks import Chunk, Chunks
from trenches.readers.formats import tokenizer
from trenches.readers.formats.header import FirstRow, find_header
from trenches.readers.request import Request
from trenches.readers.tables import most_rows, rows_in_block

_BACKSLASH_HINT = (
    ' A quoted cell has \\" in it. If that is a quote, as Spark writes it, say --backslash-escapes.'
)
_LABEL = re.compile(r"[+-]?[01](\.0*)?|true|false|yes|no", re.IGNORECASE)
_SNIFFED_BYTES = 2**16
OPEN_QUOTE_FAULT = (
    "a quote opens a cell and does not close it. If it is only text, say --no-quotes."
)
_TITLE_LINES_AWAITED = 10
_QUOTING = {False: tokenizer.NEVER, True: tokenizer.ALWAYS, None: tokenizer.UNLESS_IN_DOUBT}


def read_delimited(chunks: Chunks, source: str, request: Request) -> Iterator[Block]:
    first_row = _first_row(chunks, source, request)
    if first_row is None:
        return
    has_header = request.settings.header
    names = first_row.cells if has_header else _numbered(first_row.cells, source, request)
    header = Header(names, source)
    if first_row.has_title:
        request.notices.standing_note(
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
        if request.settings.backslash_escapes and chunk.has_quotes:
            chunk = chunk._replace(data=_with_doubled_quotes(chunk.data))
        return chunk, splitter.split(chunk)

    if request.settings.quotes is not False and not request.settings.backslash_escapes:
        _warn_of_backslashes(next(chunks.peek()), first_row.delimiter, source, request)
    rest: Chunk | None = None
    texts = chunks.read(rows_in_block(len(names)), first_row.lines_through if has_header else 0)
    for chunk, guess in request.pool.map(split_ahead, texts):
        split = splitter.split(rest.followed_by(chunk)) if rest else guess
        while True:
            if split.error:
                raise split.error
            if split.block:
                yield split.block
            rest = split.rest
            if not rest or not split.is_full:
                break
            split = splitter.split(rest)
        if rest:
            chunks.check_length(len(rest.data), rest.line)


def _numbered(cells: list[str], source: str, request: Request) -> list[str]:
    """Return c0, c1, ... as names, without the label's if the rows to be scored are one cell short."""
    names, known = [f"c{i}" for i in range(len(cells) + 1)], request.labels | request.columns
    if request.features is None or len(request.labels) != 1 or known != set(names):
        return names[:-1]
    (label,) = request.labels
    is_label_there = label in names[:-1] and _LABEL.fullmatch(cells[names.index(label)].strip())
    if label == names[-1] or (names[-1] not in request.features and is_label_there):
        return names[:-1]
    request.notices.note(
        f"{source} has one column fewer than the model was trained on, so it is taken to lack the "
        f"label, {label}. The columns after that are moved by one.",
        about="no label",
    )
    return [name for name in names if name != label]


def _with_doubled_quotes(data: np.ndarray) -> np.ndarray:
    pieces = (piece.replace(b'\\"', b'""') for piece in data.tobytes().split(b"\\\\"))
    return np.frombuffer(bytearray(b"\\").join(pieces), np.uint8)


def _warn_of_backslashes(first: Chunk, delimiter: str, source: str, request: Request) -> None:
    ends = re.escape(delimiter).encode()
    escaped = rb'(?:^|%b)"[^"\n]*+(?<=\\)"(?!%b|\r?$|"[^%b\r\n])' % (ends, ends, ends)
    if first.has_quotes and re.search(escaped, first.data[:_SNIFFED_BYTES].tobytes(), re.M):
        request.notices.warn(f"{source}:{_BACKSLASH_HINT}", about="backslashes")


def _check_is_table(row: FirstRow, source: str) -> None:
    """Refuse a first row that names no expected column and is plainly of another format."""
    place, first = Place(source, row.lines_before + 1), row.cells[0].split()
    if row.delimiter == "|" and first and _LABEL.fullmatch(first[0]):
        raise DataError(
            "this is no header. For Vowpal Wabbit text, say --format vw. For cells between bars, "
            "say --no-header --delimiter pipe.",
            place=place,
        )
    if len(row.cells) == 1 and len(first) > 1:
        advice = (
            "Convert it to Vowpal Wabbit text, libsvm or a table."
            if sum(":" in word for word in first) > 1
            else "If spaces separate its cells, say --delimiter space."
        )
        raise DataError(
            f"the format of {quoted(row.cells[0])} is not known: it is no header with commas, "
            f"tabs, semicolons or bars, nor sparse text that Trenches reads. {advice}",
            place=place,
        )


def _first_row(chunks: Chunks, source: str, request: Request) -> FirstRow | None:
    settings = request.settings
    delimiter = settings.delimiter or ("\t" if settings.format == "tsv" else None)
    expected = request.labels | request.columns if settings.header else frozenset()
    for chunk in chunks.peek():
        text = str(chunk.data.data, "utf-8")
        if found := find_header(text, delimiter, expected, settings.quotes is not False):
            if any("\0" in cell for cell in found.cells):
                raise chunks.not_text(found.lines_before + 1)
            is_named = not expected or any(normal_name(cell) in expected for cell in found.cells)
            # On a stream, a title may arrive before the header does.
            if is_named or chunk.is_last or text.count("\n") > _TITLE_LINES_AWAITED:
                if not is_named and not delimiter:
                    _check_is_table(found, source)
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
        doubtful = bad[cell_counts[bad] == tokenizer.DOUBTFUL_QUOTE]
        if len(doubtful):
            error = DataError(
                "a quoted cell runs over several lines, each of which could be a row. Say "
                "--no-quotes if quotes are ordinary characters in this file, or --quotes yes if they "
                "enclose cells.",
                place=Place(header.source, int(places[doubtful[0]])),
            )
        faults = {} if error else {int(places[i]): _fault(int(cell_counts[i]), header) for i in bad}
        if faults and self.quoting != tokenizer.NEVER:
            spans = bounds[bad * (columns + 1)] + 1, bounds[bad * (columns + 1) + columns] + 1
            for row, start, stop_at in zip(bad, *spans, strict=True):
                has_escape = b'\\"' in chunk.data[start:stop_at].tobytes()
                faults[int(places[row])] += _BACKSLASH_HINT * has_escape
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
