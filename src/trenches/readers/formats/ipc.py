"""Arrow IPC (Feather), one record batch at a time."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator

import pyarrow as pa

from trenches.errors import DataError, Place
from trenches.readers.block import Block, Header
from trenches.readers.byte_streams import Fill, FillReader, arrow_file
from trenches.readers.tables import blocks_of, coalesced, column_names
from trenches.stores.locations import Location


def read_ipc_file(path: Location) -> Iterator[Block]:
    with _as_data_error(str(path)), arrow_file(path) as file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        count, done = reader.num_record_batches, 0

        def batches() -> Iterator[pa.RecordBatch]:
            nonlocal done
            for done in range(1, count + 1):
                yield reader.get_batch(done - 1)

        header = Header(column_names(reader.schema), str(path))
        for block in blocks_of(coalesced(_checked(batches())), header, None):
            yield dataclasses.replace(block, share_read=done / count)


def read_ipc_stream(fill: Fill, source: str, is_live: bool) -> Iterator[Block]:
    """Yield the blocks of all the streams that follow one another in the input."""
    options, file = pa.ipc.IpcReadOptions(use_threads=False), FillReader(fill)
    header, done = None, 0
    with _as_data_error(source):
        while file.peek(1):
            reader = pa.ipc.open_stream(pa.PythonFile(file, "r"), options=options)
            own = Header(column_names(reader.schema), source)
            header = header if header and header.names == own.names else own
            batches = _checked(reader) if is_live else coalesced(_checked(reader))
            for block in blocks_of(batches, header, None, done):
                done += len(block)
                yield block


def _checked(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        batch.validate(full=True)  # The kernels trust offsets, and Arrow does not check them.
        yield batch


@contextlib.contextmanager
def _as_data_error(source: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, MemoryError) as error:
        raise DataError(f"cannot be read as Arrow: {error}", place=Place(source)) from None
