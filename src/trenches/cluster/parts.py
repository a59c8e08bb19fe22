"""Cuts files into parts that workers read for themselves: byte ranges, row groups, or whole files."""

import dataclasses
import functools
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trenches.errors import DataError, Place
from trenches.jobs.stream import after
from trenches.readers.block import Block
from trenches.readers.byte_streams import Fill, arrow_file
from trenches.readers.formats import compression, detection
from trenches.readers.formats.decoding import read_blocks
from trenches.readers.formats.delimited import OPEN_QUOTE_FAULT
from trenches.readers.request import Request
from trenches.readers.sources import folders
from trenches.readers.sources.files import File
from trenches.readers.totals import without_totals
from trenches.stores.locations import Location, version_of

# Small, so that the workers move through a log's time together.
_PART_BYTES = 2**23
_HEAD_BYTES = 2**18
_WIDE_ENCODINGS = ("utf-16", "utf-32")
BYTES, GROUPS, WHOLE = range(3)


@dataclasses.dataclass(frozen=True)
class Part:
    path: Location
    name: str
    partition: folders.Partition
    unit: int
    start: int = 0
    """For a WHOLE file, the rows to pass over."""
    stop: int = 0
    is_last: bool = True
    head: bytes = b""
    """The lines above the first row."""
    is_stream = False

    def blocks(self, request: Request) -> Iterator[Block]:
        blocks = after(self._own_blocks(request), self.start if self.unit == WHOLE else 0)
        return folders.with_partition(blocks, self.partition)

    @without_totals
    def _own_blocks(self, request: Request) -> Iterator[Block]:
        if self.unit == GROUPS:
            from trenches.readers.formats.parquet import read_parquet

            yield from read_parquet(self.path, request.pool, self.start)
            return
        with self.path.open("rb", buffering=0) as file:
            if self.unit == WHOLE:
                yield from read_blocks(file.readinto, self.name, self.path, request)  # type: ignore[attr-defined]
                return
            file.seek(self.start)
            fill: Fill = io.BytesIO(self.head + file.read(self.stop - self.start)).readinto
        try:
            for block in read_blocks(fill, self.name, self.path, request):
                if not self.is_last and any(
                    OPEN_QUOTE_FAULT in each for each in block.faults.values()
                ):
                    raise DataError(
                        "a quoted cell may run on into the next part of the file. For --workers, "
                        "save it as Parquet or gzip it, so that it is read whole.",
                        place=block.where(len(block) - 1),
                    )
                yield replace(block, relocated=self._in_file)
        except DataError as error:
            if error.place is None:
                raise
            raise DataError(error.reason, place=self._in_file(error.place)) from None

    def _in_file(self, place: Place) -> Place:
        return (
            place if place.line is None else place._replace(line=place.line + self._lines_before())
        )

    def _lines_before(self) -> int:
        """Return what turns the part's line numbers into the file's. It reads up to the part."""
        whole, rest = divmod(self.start, _PART_BYTES)
        pieces = [(i * _PART_BYTES, _PART_BYTES if i < whole else rest) for i in range(whole + 1)]
        changed = version_of(self.path)
        return sum(_newlines(self.path, changed, *each) for each in pieces) - self.head.count(b"\n")


@functools.cache
def _newlines(path: Location, changed: object, start: int, size: int) -> int:
    """Return the number of newlines in a range of bytes. `changed` only keys the cache."""
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size).count(b"\n")


def parts_of(source: File, request: Request, rows_learned: int, cursor: int) -> list[Part]:
    """Return the parts that are still to be learned.

    `cursor` is the `stop` of the last part learned, or 0 if those rows were not learned in parts.
    """
    whole = Part(source.path.resolve(), source.name, source.partition(request), WHOLE, rows_learned)
    with source.path.open("rb") as file:
        magic = file.read(_HEAD_BYTES)
    if request.settings.impressions and source.size <= _PART_BYTES and not cursor:
        return [whole]  # A report's total is known only by all its rows.
    if compression.form_of(magic, source.name) or (rows_learned and not cursor):
        return [whole]
    if detection.declared_format(source.name, magic, request) == "parquet":
        import pyarrow.parquet as pq

        with arrow_file(source.path) as stored:
            cuts = range(cursor, pq.read_metadata(stored).num_row_groups + 1)
        whole = replace(whole, unit=GROUPS)
        return _between(whole, list(cuts)) or [replace(whole, unit=WHOLE)]
    if source.size <= _PART_BYTES or (head := _head(whole, magic, request)) is None:
        return [whole]
    starts = [cursor or len(head)]
    with source.path.open("rb") as file:
        while starts[-1] < source.size:
            file.seek(starts[-1] + _PART_BYTES)
            starts.append(min(source.size, file.tell() + len(file.readline())))
    return _between(replace(whole, unit=BYTES, head=head), starts)


def _between(whole: Part, cuts: list[int]) -> list[Part]:
    return [
        replace(whole, start=a, stop=b, is_last=b == cuts[-1]) for a, b in itertools.pairwise(cuts)
    ]


def _head(whole: Part, magic: bytes, request: Request) -> bytes | None:
    """Return the lines above the first row, or None if the file cannot be cut at any newline."""
    first = next(replace(whole, start=0).blocks(request), None)
    is_wide = request.settings.encoding.startswith(_WIDE_ENCODINGS)
    has_plain_newlines = not is_wide and not re.search(rb"\r[^\n]", magic)
    if (
        first is None
        or first.unit != "line"
        or not has_plain_newlines
        or (np.diff(first.places) > 1).any()
    ):
        return None
    return b"".join(magic.splitlines(keepends=True)[: first.places[0] - 1])
