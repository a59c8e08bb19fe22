"""From the bytes of one input to its blocks."""

from collections.abc import Iterator

from trenches.errors import DataError, Place
from trenches.readers.block import Block
from trenches.readers.byte_streams import Fill, peeked
from trenches.readers.chunks import Chunks, first_bytes
from trenches.readers.formats import compression, detection
from trenches.readers.formats.delimited import read_delimited
from trenches.readers.request import Request
from trenches.settings.declared import SPARSE_FORMATS
from trenches.stores.locations import Location


def read_blocks(fill: Fill, name: str, path: Location | None, request: Request) -> Iterator[Block]:
    """Return the blocks of an input in any format. `path` is None for a stream."""
    is_stream = path is None
    magic, fill = peeked(fill, first_bytes(is_stream))
    if packed := compression.form_of(magic, name):
        unpacked = compression.decompressed(fill, packed, name, is_stream)
        magic, fill = peeked(unpacked, first_bytes(is_stream))
        path = None
    form = detection.declared_format(name, magic, request)
    if not magic:
        return iter(())
    if form == "parquet":
        from trenches.readers.formats.parquet import read_parquet

        return read_parquet(_seekable(path, name, "Parquet"), request.pool)
    if form == "orc":
        from trenches.readers.formats.orc import read_orc

        return read_orc(_seekable(path, name, "ORC"))
    if form == "arrow":
        from trenches.readers.formats.ipc import read_ipc_file, read_ipc_stream

        if magic.startswith(detection.ARROW_FILE_MAGIC):
            return read_ipc_file(
                _seekable(path, name, "Arrow's file form, unlike its stream form,")
            )
        return read_ipc_stream(fill, name, is_stream)
    chunks = Chunks(fill, name, request.settings.encoding, is_stream)
    form = form or detection.sniffed_format(chunks, request)
    if form == "jsonl":
        from trenches.readers.formats.json_lines import read_json_lines

        return read_json_lines(chunks, name, request)
    if form in SPARSE_FORMATS:
        from trenches.readers.formats.dialects import warn_of_dialect
        from trenches.readers.formats.sparse import read_lines

        warn_of_dialect(chunks, form, request.notices)
        return read_lines(chunks, name, form, request.pool)
    return read_delimited(chunks, name, request)


def _seekable(path: Location | None, name: str, form: str) -> Location:
    if path is None:
        raise DataError(
            f"{form} cannot be read from a pipe or a compressed file. Save it as a plain file.",
            place=Place(name),
        )
    return path
