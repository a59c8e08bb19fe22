"""Writes tables batch by batch, in the format that the file's name says, or else as CSV."""

import collections
import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trenches.errors import DataError, quoted
from trenches.features.cells.arrays import as_text, as_valid_text, is_number
from trenches.jit.text import Grid
from trenches.output.files import flush_early, replacing
from trenches.output.floats import float_lines
from trenches.output.formats import Compress, table_format
from trenches.output.terminal import printable
from trenches.stores.locations import Location

Write = Callable[[pa.RecordBatch], None]

_ROWS_IN_GROUP, _ROWS_FOR_THREAD = 2**18, 4096
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
# A number, or an id such as -12ab, which can call no function.
_HARMLESS = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$|^-[\pL\pN_-]*$"


class Change(NamedTuple):
    """Some values that had to be changed to be written as CSV."""

    column: str
    values: int
    how: str


OnChange = Callable[[Change], None]


@contextlib.contextmanager
def table_writer(
    path: Location | None, on_change: OnChange = lambda _: None, threads: int = 1
) -> Iterator[Write]:
    """Yield a function that writes a batch. Without a path, or with `-`, it writes to stdout.

    With several threads, large batches are encoded in the background and written in order.
    It replaces whatever is there: `results.py` checks that first.
    """
    with contextlib.ExitStack() as stack:
        file, form, compress = sys.stdout.buffer, "csv", None
        if path is not None and str(path) != "-":
            form, compress = table_format(path)
            file = stack.enter_context(replacing(path))
        writer: _Writer
        if form == "jsonl":
            writer = _JsonLinesWriter(file, compress)
        elif form in ("csv", "tsv"):
            writer = _CsvWriter(file, "\t" if form == "tsv" else ",", compress, on_change)
        else:
            writer = stack.enter_context(contextlib.closing(_ColumnarWriter(file, form)))
        yield stack.enter_context(_in_background(writer, threads))


@contextlib.contextmanager
def _in_background(writer: "_Writer", threads: int) -> Iterator[Write]:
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


def nullable(values: np.ndarray) -> pa.Array:
    """Return the floats as an Arrow array, with null for NaN."""
    is_nan = np.isnan(values)
    return pa.array(values, mask=is_nan if is_nan.any() else None)


class _ColumnarWriter:
    """Writes Parquet, Arrow or ORC."""

    def __init__(self, file: BinaryIO, form: str) -> None:
        self._file, self._form = file, form
        self._writer: Any = None
        self._schema: Any = None
        self._held: list[pa.RecordBatch] = []

    def encode(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch

    def write(self, batch: Any) -> None:
        if self._writer is None:
            self._writer, self._schema = self._opened(batch.schema), batch.schema
        self._held.append(self._conformed(batch))
        if sum(held.num_rows for held in self._held) >= _ROWS_IN_GROUP:
            self._flush()

    def _opened(self, schema: pa.Schema) -> Any:
        if self._form == "parquet":
            from pyarrow import parquet

            return parquet.ParquetWriter(self._file, schema)
        if self._form == "orc":
            from pyarrow import orc

            return orc.ORCWriter(_LeftOpen(self._file))
        return (pa.ipc.new_file if self._form == "arrow" else pa.ipc.new_stream)(self._file, schema)

    def _conformed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for index, field in enumerate(self._schema):
            found = batch.schema[index].type
            if found != field.type:
                try:
                    batch = batch.set_column(index, field, batch[index].cast(field.type))
                except pa.ArrowException:
                    raise DataError(
                        f"Column {quoted(field.name)} is {field.type} in one input and {found} in "
                        "another, which one such file cannot hold. Write CSV instead."
                    ) from None
        return batch

    def _flush(self) -> None:
        if self._held:
            held, self._held = self._held, []
            try:
                self._writer.write(pa.Table.from_batches(held))
            except (pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
                raise DataError(
                    f"A .{self._form} file cannot hold these columns ({error}). Write .feather instead."
                ) from None

    def close(self) -> None:
        if self._writer:
            with self._writer:
                self._flush()


class _LeftOpen:
    """A file for Arrow's ORC writer, which closes the one that it is given."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self.write, self.flush, self.close = file.write, file.flush, file.flush


class _JsonLinesWriter:
    def __init__(self, file: BinaryIO, compress: Compress | None) -> None:
        self._file, self._compress = file, compress

    def encode(self, batch: pa.RecordBatch) -> Any:
        names = batch.schema.names
        rows = zip(*map(self._values, batch.columns), strict=True)
        lines = (json.dumps(dict(zip(names, row, strict=True)), default=str) for row in rows)
        text = "".join(f"{line}\n" for line in lines).encode()
        return self._compress(text) if self._compress else text

    def write(self, encoded: Any) -> None:
        self._file.write(encoded)

    def _values(self, column: pa.Array) -> list[Any]:
        kind = column.type
        if pa.types.is_floating(kind):  # JSON has no NaN.
            column = pc.if_else(pc.is_finite(column), column, None)
        elif not (
            pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_nested(kind)
        ):
            column = pc.if_else(column.is_valid(), as_valid_text(as_text(column)), None)
        return column.to_pylist()


class _CsvWriter:
    """Replaces Arrow's writer, which quotes all text and writes a lone null as a blank line."""

    def __init__(
        self, file: BinaryIO, delimiter: str, compress: Compress | None, on_change: OnChange
    ) -> None:
        self._file, self._delimiter, self._compress = file, delimiter, compress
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
        return self._compress(text.data) if self._compress else text.data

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
            self._report(name, column.is_valid(), "a list or a struct becomes text")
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
                pc.match_substring_regex(cells, _FORMULA),
                pc.match_substring_regex(cells, _HARMLESS),
            )
            self._report(name, is_formula, "what a spreadsheet would run gets a leading '")
            cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
        if any(byte in data for byte in f'"\r\n{self._delimiter}'.encode()):
            in_quotes = pc.binary_join_element_wise(
                '"', pc.replace_substring(cells, '"', '""'), '"', ""
            )
            needs_them = pc.match_substring_regex(cells, f'["\r\n{self._delimiter}]')
            cells = pc.if_else(needs_them, in_quotes, cells)
        return cells

    def _report(self, name: str, is_changed: pa.Array, how: str) -> None:
        if is_changed.true_count:
            self._on_change(Change(name, is_changed.true_count, how))


_Writer = _ColumnarWriter | _JsonLinesWriter | _CsvWriter
