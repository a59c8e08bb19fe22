"""A log's first rows in memory, for the experiments that split, resample or relabel them."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from paper.log import Log
from trenches import SettingsError

_READING = {"format", "delimiter", "quotes", "decimal", "encoding", "header", "skip_bad_rows"}
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_NEEDED = "it needs Parquet files, or CSV or TSV ones that take no reading flags"


def first_rows(log: Log, most: int) -> pa.Table:
    if _READING & set(log.settings):
        raise SettingsError(f"{_NEEDED}.")
    batches, rows = [], 0
    try:
        for batch in (batch for path in log.paths for batch in _batches(path)):
            batches.append(batch)
            if (rows := rows + len(batch)) >= most:
                break
        table = pa.Table.from_batches(batches)[:most]
    except pa.ArrowException as error:
        raise SettingsError(f"{_NEEDED}: {error}") from None
    if table.num_columns < 2:  # The delimiter is another one.
        raise SettingsError(f"{_NEEDED}.")
    return table.combine_chunks()


def _batches(path: Path) -> Iterator[pa.RecordBatch]:
    if path.is_file() and path.suffix == ".parquet":
        yield from parquet.ParquetFile(path).iter_batches()
    elif path.is_file() and path.suffix in _DELIMITERS:
        parsing = csv.ParseOptions(delimiter=_DELIMITERS[path.suffix])
        names = csv.open_csv(path, parse_options=parsing).schema.names
        # As text, so that the model decides what each column holds, as it does for the file.
        as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        yield from csv.open_csv(path, parse_options=parsing, convert_options=as_text)
    else:
        raise SettingsError(f"{_NEEDED}.")
