"""Writes tables batch by batch: CSV with a header, or Parquet by the file's extension."""

import collections
import contextlib
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import PurePath
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trenches.cells.arrays import as_text, as_valid_text, is_number
from trenches.errors import DataError, SettingsError, quoted
from trenches.jit.text import Grid
from trenches.output.files import check_is_no_store, flush_early, replacing
from trenches.output.floats import float_lines
from trenches.output.terminal import printable
from trenches.stores.locations import Location

Write = Callable[[pa.RecordBatch], None]
OnChange = Callable[[str], None]
"""Called with a column's name when its values had to be changed to be written as CSV."""

_ROWS_IN_GROUP, _ROWS_FOR_THREAD = 2**18, 4096
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_NOT_WRITTEN = (
    ".json .jsonl .ndjson .arrow .feather .ipc .orc .vw .libsvm .svm .libffm .ffm .xls .xlsx"
)
_FORMULA, _NUMBER = r"^\s*[=+\-@]|^[\t\r]", r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def check_table_path(path: Location) -> None:
    named = PurePath(path.name)
    named = named.with_suffix("") if named.suffix.lower() in _COMPRESSIONS else named
    if named.suffix.lower() in _NOT_WRITTEN.split():
        raise SettingsError(f"{path}: tables are written as .csv, .tsv or .parquet.")
    check_is_no_store(path)


@contextlib.contextmanager
def table_writer(
    path: Location | None, on_change: OnChange = lambda _: None, threads: int = 1
) -> Iterator[Write]:
    """Yield a function that writes a batch. Without a path, or with `-`, it writes to stdout.

    With several threads, large batches are encoded in the background and written in order.
    """
    with contextlib.ExitStack() as stack:
        file, suffixes = sys.stdout.buffer, [""]
        if path is not None and str(path) != "-":
            check_table_path(path)
            file = stack.enter_context(replacing(path))
            suffixes += [suffix.lower() for suffix in path.suffixes]
        writer: _ParquetWriter | _CsvWriter
        if suffixes[-1] in (".parquet", ".pq"):
            writer = stack.enter_context(contextlib.closing(_ParquetWriter(file)))
        else:
            delimiter = "\t" if ".tsv" in suffixes[-2:] else ","
            writer = _CsvWriter(file, delimiter, _COMPRESSIONS.get(suffixes[-1]), on_change)
        yield stack.enter_context(_in_background(writer, threads))


@contextlib.contextmanager
def _in_background(writer: "_ParquetWriter | _CsvWriter", threads: int) -> Iterator[Write]:
    pending: collections.deque[Future[None]] = collections.deque()

    def encode_and_write(batch: pa.RecordBatch, previous: Future[None] | None) -> None:
        encoded = writer.encode(batch)
        if previous:
            previous.result()
        writer.write(encoded)

    def write(batch: pa.RecordBatch) -> None:
        while pending and (len(pending) > threads or pending[0].done()):
            pending.popleft().result()
        previous = pending[-1] if pending else None
        if threads > 1 and len(batch) >= _ROWS_FOR_THREAD:
            pending.append(pool.submit(encode_and_write, batch, previous))
        else:
            encode_and_write(batch, previous)

    with ThreadPoolExecutor(threads) as pool:
        yield write
    if pending:
        pending[-1].result()


def write_table(table: pa.Table, path: Location) -> None:
    with table_writer(path) as write:
        for batch in table.to_batches(2**16) or [pa.RecordBatch.from_pylist([], table.schema)]:
            write(batch)


def nullable(values: np.ndarray) -> pa.Array:
    """Return the floats as an Arrow array, with null for NaN."""
    is_nan = np.isnan(values)
    return pa.array(values, mask=is_nan if is_nan.any() else None)


class _ParquetWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._writer: Any = None
        self._held: list[pa.RecordBatch] = []

    def encode(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch

    def write(self, batch: Any) -> None:
        import pyarrow.parquet as pq

        self._writer = self._writer or pq.ParquetWriter(self._file, batch.schema)
        self._held.append(self._conformed(batch))
        if sum(held.num_rows for held in self._held) >= _ROWS_IN_GROUP:
            self._flush()

    def _conformed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for index, field in enumerate(self._writer.schema):
            if (found := batch.schema[index].type) != field.type:
                try:
                    batch = batch.set_column(index, field, batch[index].cast(field.type))
                except pa.ArrowException:
                    raise DataError(
                        f"Column {quoted(field.name)} is {field.type} in one input and {found} in "
                        "another, which one Parquet file cannot hold. Write CSV instead."
                    ) from None
        return batch

    def _flush(self) -> None:
        if self._held:
            held, self._held = self._held, []
            self._writer.write_table(pa.Table.from_batches(held))

    def close(self) -> None:
        if self._writer:
            with self._writer:
                self._flush()


class _CsvWriter:
    """Replaces Arrow's writer, which quotes all text and writes a lone null as a blank line."""

    def __init__(
        self, file: BinaryIO, delimiter: str, compression: str | None, on_change: OnChange
    ) -> None:
        self._file, self._delimiter, self._compression = file, delimiter, compression
        self._on_change, self._started, self._is_terminal = on_change, False, file.isatty()

    def encode(self, batch: pa.RecordBatch) -> tuple[list[str], Any]:
        """Return the batch's column names and its rows' bytes. Any thread may call this."""
        names = batch.schema.names
        return names, self._text(batch.columns, names) if batch.num_rows else b""

    def write(self, encoded: Any) -> None:
        names, text = encoded
        if not self._started:
            self._started = True
            self._file.write(self._text([pa.array([name]) for name in names], names))
        self._file.write(text)
        flush_early(self._file, len(text))

    def _text(self, columns: list[pa.Array], names: list[str]) -> Any:
        lines = Grid.of(self._lines(columns, names))
        text = lines.data[lines.bounds[0] : lines.bounds[-1]]
        return pa.compress(text, self._compression) if self._compression else text.data

    def _lines(self, columns: list[pa.Array], names: list[str]) -> pa.Array:
        # Predictions are the last columns, and `float_lines` writes them with the line ends.
        first = max((i + 1 for i, c in enumerate(columns) if c.type != pa.float64()), default=0)
        ends = float_lines(columns[first:], self._delimiter) if columns[first:] else None
        if ends is not None:
            cells = list(map(self._cells, columns[:first], names))
            return pc.binary_join_element_wise(*cells, ends, self._delimiter) if cells else ends
        cells = list(map(self._cells, columns, names))
        if len(cells) == 1:
            rows = pc.if_else(pc.equal(cells[0], ""), '""', cells[0])
        else:
            rows = pc.binary_join_element_wise(*cells, self._delimiter)
        return pc.binary_join_element_wise(rows, "", "\n")

    def _cells(self, column: pa.Array, name: str) -> pa.Array:
        if is_number(column.type):
            return column.cast(pa.string()).fill_null("")
        if pa.types.is_nested(column.type):
            self._on_change(name)
            column = pa.array(
                [None if v is None else str(v) for v in column.to_pylist()], pa.string()
            )
        cells = as_valid_text(as_text(column))
        if self._is_terminal:  # It would obey the escape codes in a cell.
            cells = pa.array(map(printable, cells.to_pylist()), pa.string())
        data = Grid.of(cells).data.tobytes()
        if any(byte in data for byte in b"=+-@\t\r"):
            # A spreadsheet would run these as formulas.
            is_formula = pc.and_not(
                pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER)
            )
            if pc.any(is_formula).as_py():
                self._on_change(name)
            cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
        if any(byte in data for byte in f'"\r\n{self._delimiter}'.encode()):
            in_quotes = pc.binary_join_element_wise(
                '"', pc.replace_substring(cells, '"', '""'), '"', ""
            )
            needs_them = pc.match_substring_regex(cells, f'["\r\n{self._delimiter}]')
            cells = pc.if_else(needs_them, in_quotes, cells)
        return cells
