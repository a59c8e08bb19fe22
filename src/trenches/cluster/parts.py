"""Cuts files into parts that workers read for themselves: byte ranges, row groups, or whole files."""

import dataclasses
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from trenches.errors import DataError
from trenches.jobs.stream import after
from trenches.readers.block import Block
from trenches.readers.chunks import Fill
from trenches.readers.formats import compression, detection
from trenches.readers.formats.decoding import read_blocks
from trenches.readers.request import Request
from trenches.readers.sources import folders
from trenches.readers.sources.inputs import File

# Small, so that the workers move through a log's time together.
_PART_BYTES = 2**23
_HEAD_BYTES = 2**18
_WIDE_ENCODINGS = ("utf-16", "utf-32")
BYTES, GROUPS, WHOLE = range(3)


@dataclasses.dataclass(frozen=True)
class Part:
    path: Path
    name: str
    partition: dict[str, str | None]
    unit: int
    start: int = 0
    """For a WHOLE file, the rows to pass over."""
    stop: int = 0
    is_last: bool = True
    head: bytes = b""
    """The lines above the first row."""

    def blocks(self, request: Request) -> Iterator[Block]:
        blocks = self._own_blocks(request)
        return folders.with_partition(blocks, self.partition) if self.partition else blocks

    def _own_blocks(self, request: Request) -> Iterator[Block]:
        if self.unit == GROUPS:
            from trenches.readers.formats.parquet import read_parquet

            yield from read_parquet(self.path, request.pool, self.start)
            return
        with self.path.open("rb", buffering=0) as file:
            if self.unit == WHOLE:
                yield from after(
                    read_blocks(file.readinto, self.name, self.path, request), self.start
                )
                return
            file.seek(self.start)
            fill: Fill = io.BytesIO(self.head + file.read(self.stop - self.start)).readinto
        for block in read_blocks(fill, self.name, self.path, request):
            if not self.is_last and any("does not close" in text for text in block.faults.values()):
                raise DataError(
                    f"{block.where(len(block) - 1)}: a quoted cell may run on into the next part of "
                    "the file. For --workers, save it as Parquet or gzip it, so that it is read whole."
                )
            yield block

    def placed(self, message: str) -> str:
        """With the part's line numbers turned into the file's. That takes reading up to the part."""
        if self.unit != BYTES or f"{self.name}, line" not in message:
            return message
        before, left = -self.head.count(b"\n"), self.start
        with self.path.open("rb") as file:
            while piece := file.read(min(left, _PART_BYTES)):
                before, left = before + piece.count(b"\n"), left - len(piece)
        return re.sub(r"(?<=, line )\d+", lambda line: str(int(line[0]) + before), message, count=1)


def parts_of(source: File, request: Request, rows_learned: int, cursor: int) -> list[Part]:
    """`cursor` is the `stop` of the last part learned, or 0 if those rows were not learned in parts."""
    partition = source.folder and folders.partition_of(source.path.relative_to(source.folder.name))
    whole = Part(source.path.resolve(), source.name, dict(partition or {}), WHOLE, rows_learned)
    with source.path.open("rb") as file:
        magic = file.read(_HEAD_BYTES)
    if compression.is_compressed(magic) or (rows_learned and not cursor):
        return [whole]
    if detection.declared_format(source.name, magic, request) == "parquet":
        import pyarrow.parquet as pq

        cuts, whole = (
            range(cursor, pq.read_metadata(source.path).num_row_groups + 1),
            replace(whole, unit=GROUPS),
        )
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
    """None unless the first rows are each one line, and lines end in a newline."""
    first = next(replace(whole, start=0).blocks(request), None)
    is_wide = request.settings.encoding.startswith(_WIDE_ENCODINGS)
    is_cut_alike = not is_wide and not re.search(rb"\r[^\n]", magic)
    if (
        first is None
        or first.unit != "line"
        or not is_cut_alike
        or (np.diff(first.places) > 1).any()
    ):
        return None
    return b"".join(magic.splitlines(keepends=True)[: first.places[0] - 1])
