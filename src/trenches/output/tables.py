"""Writes tables batch by batch: CSV with a header, or Parquet by the file's extension."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trenches.cells.arrays import as_text, as_valid_text, is_number
from trenches.errors import DataError, SettingsError, quoted
from trenches.jit.text import Grid
from trenches.output.files import check_is_no_store, replacing

Write = Callable[[pa.RecordBatch], None]
OnChange = Callable[[str], None]
"""Is given the name of a column whose values CSV cannot hold as they are."""

_ROWS_IN_GROUP = 2**18
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_NOT_WRITTEN = ".json .jsonl .ndjson .arrow .feather .ipc .vw .libsvm .svm .libffm .ffm .xls .xlsx"
_FORMULA, _NUMBER = r"^\s*[=+\-@]|^[\t\r]", r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def check_table_path(path: Path) -> None:
    named = path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path
    if named.suffix.lower() in _NOT_WRITTEN.split():
        raise SettingsError(f"{path}: tables are written as .csv, .tsv or .parquet.")
    check_is_no_store(path)


@contextlib.contextmanager
def table_writer(path: Path | None, on_change: OnChange = lambda _: None) -> Iterator[Write]:
    """Without a path, or with `-`, the table goes to standard output."""
    if path is None or str(path) == "-":
        yield _CsvWriter(sys.stdout.buffer, ",", None, on_change).write
        return
    check_table_path(path)
    suffixes = [suffix.lower() for suffix in path.suffixes] or [""]
    with replacing(path) as file:
        if suffixes[-1] in (".parquet", ".pq"):
            with contextlib.closing(_ParquetWriter(file)) as writer:
                yield writer.write
        else:
            delimiter = "\t" if ".tsv" in suffixes[-2:] else ","
            yield _CsvWriter(file, delimiter, _COMPRESSIONS.get(suffixes[-1]), on_change).write


def write_table(table: pa.Table, path: Path) -> None:
    with table_writer(path) as write:
        for batch in table.to_batches(2**16) or [pa.RecordBatch.from_pylist([], table.schema)]:
            write(batch)


def nullable(values: np.ndarray) -> pa.Array:
    """Floats, with null for NaN."""
    return pa.array(values, mask=np.isnan(values))


class _ParquetWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._writer: Any = None
        self._held: list[pa.RecordBatch] = []

    def write(self, batch: pa.RecordBatch) -> None:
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
    """Arrow's own quotes every text, and writes a lone null as a blank line, which readers skip."""

    def __init__(
        self, file: BinaryIO, delimiter: str, compression: str | None, on_change: OnChange
    ) -> None:
        self._file, self._delimiter, self._compression = file, delimiter, compression
        self._on_change, self._started = on_change, False

    def write(self, batch: pa.RecordBatch) -> None:
        names = batch.schema.names
        if not self._started:
            self._started = True
            self._write_rows([pa.array([name]) for name in names], names)
        if batch.num_rows:
            self._write_rows(batch.columns, names)
        self._file.flush()

    def _write_rows(self, columns: list[pa.Array], names: list[str]) -> None:
        cells = list(map(self._cells, columns, names))
        if len(cells) == 1:
            rows = pc.if_else(pc.equal(cells[0], ""), '""', cells[0])
        else:
            rows = pc.binary_join_element_wise(*cells, self._delimiter)
        lines = Grid.of(pc.binary_join_element_wise(rows, "", "\n"))
        text = lines.data[lines.bounds[0] : lines.bounds[-1]]
        self._file.write(pa.compress(text, self._compression) if self._compression else text.data)

    def _cells(self, column: pa.Array, name: str) -> pa.Array:
        if is_number(column.type):
            return column.cast(pa.string()).fill_null("")
        if pa.types.is_nested(column.type):
            self._on_change(name)
            column = pa.array(
                [None if v is None else str(v) for v in column.to_pylist()], pa.string()
            )
        cells = as_valid_text(as_text(column))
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
