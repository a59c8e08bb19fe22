"""Parquet files."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trenches.errors import DataError
from trenches.readers.block import Block, Header
from trenches.readers.tables import blocks_of, column_names, rows_in_block

_SMALL_DICTIONARY_BYTES = 2**17


def read_parquet(path: Path, group: int | None = None) -> Iterator[Block]:
    """All of it, or one row group."""
    try:
        metadata = pq.read_metadata(path)
        with pq.ParquetFile(
            path,
            metadata=metadata,
            read_dictionary=_with_few_values(metadata),
            pre_buffer=False,
            buffer_size=2**16,
            page_checksum_verification=True,
        ) as file:
            index = _range_index(file.schema_arrow, metadata.num_rows)
            header = Header([*column_names(file.schema_arrow), *index], str(path))
            before = sum(metadata.row_group(each).num_rows for each in range(group or 0))
            groups = None if group is None else [group]
            batches = file.iter_batches(rows_in_block(len(header.names)), groups, use_threads=False)
            for name, values in index.items():
                batches = _with_range(batches, name, values[before:])
            yield from blocks_of(batches, header, metadata.num_rows, before)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path}: cannot be read as Parquet: {error}") from None


def _range_index(schema: pa.Schema, rows: int) -> dict[str, range]:
    """A named index of evenly spaced integers, which pandas saves as a note instead of a column."""
    with contextlib.suppress(ValueError, TypeError, KeyError, OverflowError):
        (index,) = schema.pandas_metadata["index_columns"]
        name, values = index["name"], range(index["start"], index["stop"], index["step"])
        if name is not None and str(name) not in schema.names and len(values) == rows:
            return {str(name): values}
    return {}


def _with_range(
    batches: Iterator[pa.RecordBatch], name: str, values: range
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        part, values = values[: batch.num_rows], values[batch.num_rows :]
        yield batch.append_column(name, pa.array(part.start + part.step * np.arange(len(part))))


def _with_few_values(metadata: pq.FileMetaData) -> list[str]:
    """Text columns that are six times faster to read as dictionaries. Others are twice as slow."""
    group = metadata.row_group(0) if metadata.num_row_groups else None
    chunks = [group.column(i) for i in range(metadata.num_columns)] if group else []
    return [
        chunk.path_in_schema
        for i, chunk in enumerate(chunks)
        if chunk.physical_type == "BYTE_ARRAY"
        and chunk.path_in_schema == metadata.schema.column(i).name
        and chunk.has_dictionary_page
        and chunk.data_page_offset - chunk.dictionary_page_offset < _SMALL_DICTIONARY_BYTES
    ]
