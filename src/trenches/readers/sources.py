"""The inputs of a job, all checked before any is read."""

import abc
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trenches.errors import DataError
from trenches.readers.block import Block, Header
from trenches.readers.chunks import Chunks
from trenches.readers.delimited import read_delimited
from trenches.readers.request import Request
from trenches.readers.tables import as_table, blocks_of, column_names


class Source(abc.ABC):
    name: str
    size = 0
    """In bytes or rows, to weigh its part in the progress."""
    is_in_memory = is_stream = may_be_empty = False

    @abc.abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]: ...


class File(Source):
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        try:
            with path.open("rb") as file:
                self._magic = file.read(4)
            self.size = path.stat().st_size
        except OSError as error:
            raise DataError(f"{path}: {error.strerror}.") from None

    def blocks(self, request: Request) -> Iterator[Block]:
        named = request.settings.format
        if named == "parquet" or (not named and self._magic == b"PAR1"):
            from trenches.readers.parquet import read_parquet

            yield from read_parquet(self.path)
            return
        with self.path.open("rb", buffering=0) as file:
            chunks = Chunks(file.readinto, self.name, request.settings.encoding)
            for block in read_delimited(chunks, self.name, request):
                yield dataclasses.replace(block, share_read=file.tell() / self.size)


class Frame(Source):
    name = "the table"
    is_in_memory = True

    def __init__(self, frame: Any) -> None:
        self.table = as_table(frame)
        self.size = self.table.num_rows

    def blocks(self, request: Request) -> Iterator[Block]:
        header = Header(column_names(self.table.schema), self.name)
        return blocks_of(self.table.to_batches(), header, self.table.num_rows)


def sources_of(data: Any) -> list[Source]:
    items = data if isinstance(data, list | tuple) else [data]
    if not items:
        raise DataError("No input was given.")
    return [File(Path(i)) if isinstance(i, str | os.PathLike) else Frame(i) for i in items]
