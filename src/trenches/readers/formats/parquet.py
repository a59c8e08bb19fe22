"""Parquet files."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trenches.errors import DataError, Place
from trenches.readers.block import Block, Header
from trenches.readers.byte_streams import arrow_file
from trenches.readers.read_ahead import ReadAhead
from trenches.readers.tables import blocks_of, column_names, rows_in_table_block
from trenches.stores.locations import Location

# A value that is stored plainly takes 4 bytes besides its text, and a code about 2.
_BYTES_IN_CODED_VALUE = 5
# Arrow copies a column's dictionary for each batch, and it is keyed once for all the batch's blocks.
_BLOCKS_IN_BATCH = 5
_DICTIONARY_BYTES_IN_ROW = 4
_GROUPS_FOR_THREAD = 4
_MOST_BYTES_SEARCHED = 2**26


def read_parquet(path: Location, pool: ReadAhead, group: int | None = None) -> Iterator[Block]:
    """Yield the blocks of a file, or of one row group. Its columns are decoded in parallel."""
    try:
        with arrow_file(path) as stored:
            metadata = pq.read_metadata(stored)
            _refuse_joined_files(stored, metadata)
            rows = _BLOCKS_IN_BATCH * rows_in_table_block(metadata.num_columns)
            file = pq.ParquetFile(
                stored,
                metadata=metadata,
                read_dictionary=_dictionary_columns(metadata, rows),
                pre_buffer=False,
                buffer_size=2**16
                if isinstance(path, Path)
                else 2**18,  # An object is read in Python.
                coerce_int96_timestamp_unit="us",  # Nanoseconds overflow after 2262.
                page_checksum_verification=True,
                arrow_extensions_enabled=True,
            )
            index = _range_index(file.schema_arrow, metadata.num_rows)
            header = Header([*column_names(file.schema_arrow), *index], str(path))
            before = sum(metadata.row_group(each).num_rows for each in range(group or 0))
            groups = range(metadata.num_row_groups) if group is None else [group]
            readers = [
                file.reader.iter_batches(rows, groups, columns, use_threads=False)
                for columns in _column_groups(file.reader.column_paths, pool.threads)
            ]
            batches = _side_by_side(readers, pool)
            for name, values in index.items():
                batches = _with_range(batches, name, values[before:])
            yield from blocks_of(batches, header, metadata.num_rows, before)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"cannot be read as Parquet: {error}", place=Place(str(path))) from None


def _refuse_joined_files(stored: pa.NativeFile, metadata: pq.FileMetaData) -> None:
    """Refuse files that were joined end to end. The last one's footer would point into the first."""
    groups = map(metadata.row_group, range(metadata.num_row_groups)[-1:])
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    starts = [each.dictionary_page_offset or each.data_page_offset for each in chunks]
    end = max(
        (at + c.total_compressed_size for at, c in zip(starts, chunks, strict=True)), default=0
    )
    gap = stored.size() - metadata.serialized_size - end
    if gap > end and b"PAR1PAR1" in stored.read_at(min(gap, _MOST_BYTES_SEARCHED), end):
        raise pa.ArrowInvalid("it is several files joined end to end. Give them as a folder.")


def _column_groups(paths: list[list[str]], threads: int) -> list[range]:
    """Return the columns that each task decodes. Those of one nested field stay together."""
    starts = [i for i, path in enumerate(paths) if not i or path[0] != paths[i - 1][0]]
    step = max(1, len(starts) // (_GROUPS_FOR_THREAD * threads if threads > 1 else 1))
    return list(itertools.starmap(range, itertools.pairwise([*starts[::step], len(paths)])))


def _side_by_side(
    readers: list[Iterator[pa.RecordBatch]], pool: ReadAhead
) -> Iterator[pa.RecordBatch]:
    """Yield batches with the columns of all the readers, each of which works one batch ahead."""
    pieces = [_one_ahead(filter(len, reader), pool) for reader in readers]
    batches: list[pa.RecordBatch] = [next(each, None) for each in pieces]
    while batches and all(batches):
        # A batch that has dictionaries ends with its row group, and any other runs on.
        rows = min(map(len, batches))
        columns = [column for batch in batches for column in batch.slice(0, rows).columns]
        yield pa.RecordBatch.from_arrays(columns, [""] * len(columns))
        batches = [
            batch.slice(rows) or next(each, None)
            for batch, each in zip(batches, pieces, strict=True)
        ]
    if any(batches):
        raise pa.ArrowInvalid("its columns have different numbers of rows.")


def _one_ahead(batches: Iterator[pa.RecordBatch], pool: ReadAhead) -> Iterator[pa.RecordBatch]:
    wait = pool.submit(lambda: next(batches, None))
    while (batch := wait()) is not None:
        wait = pool.submit(lambda: next(batches, None))
        yield batch


def _range_index(schema: pa.Schema, rows: int) -> dict[str, range]:
    """Return a named RangeIndex, which pandas saves in the metadata instead of as a column."""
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


def _dictionary_columns(metadata: pq.FileMetaData, rows: int) -> list[str]:
    """Return the text columns that are stored as dictionary codes, judged by the first row group.

    Those are up to seven times faster to read as dictionaries. Others are three times slower.
    """
    group = metadata.row_group(0) if metadata.num_row_groups else None
    chunks = [group.column(i) for i in range(metadata.num_columns)] if group else []
    return [
        chunk.path_in_schema
        for i, chunk in enumerate(chunks)
        if chunk.physical_type == "BYTE_ARRAY"
        and chunk.path_in_schema == metadata.schema.column(i).name
        and chunk.has_dictionary_page
        and chunk.total_uncompressed_size < _BYTES_IN_CODED_VALUE * chunk.num_values
        and chunk.data_page_offset - chunk.dictionary_page_offset < _DICTIONARY_BYTES_IN_ROW * rows
    ]
