"""The inputs of a job, all checked before any is read."""

import abc
import contextlib
import dataclasses
import io
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from trenches.errors import DataError, SettingsError
from trenches.readers.block import Block, Header
from trenches.readers.formats.decoding import read_blocks
from trenches.readers.pipes import Stopped, gathering
from trenches.readers.request import Request
from trenches.readers.sources import folders
from trenches.readers.sources.frames import as_table
from trenches.readers.tables import blocks_of, column_names, gathered


class Source(abc.ABC):
    name: str
    size = 0
    """In bytes or rows, to weigh its part in the progress."""
    is_in_memory = is_stream = False
    folder: "Folder | None" = None
    """The folder that it is a part of. A part may be empty, unless all are."""

    @abc.abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]: ...


class File(Source):
    def __init__(self, path: Path, folder: "Folder | None" = None) -> None:
        self.path, self.name, self.folder = path, str(path), folder
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise DataError(f"{path}: this is not an ordinary file.")
            path.open("rb").close()
        except OSError as error:
            raise DataError(f"{path}: {error.strerror}.") from None
        self.size = status.st_size
        self.follower: Callable[[Iterator[Block]], Iterator[Block]] = iter
        """The blocks of each reading pass through it."""

    def blocks(self, request: Request) -> Iterator[Block]:
        partition = self.folder and folders.partition_of(self.path.relative_to(self.folder.name))
        blocks = self.follower(self._own_blocks(request))
        return folders.with_partition(blocks, partition) if partition else blocks

    def _own_blocks(self, request: Request) -> Iterator[Block]:
        with self.path.open("rb", buffering=0) as file:
            for block in read_blocks(file.readinto, self.name, self.path, request):
                share = block.share_read or min(1.0, file.tell() / max(1, self.size))
                yield dataclasses.replace(block, share_read=share)


class Folder:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.parts = [File(part, self) for part in folders.parts_of(path)]
        if not self.parts:
            raise DataError(f"{path}: there are no data files in this folder.")


class Pipe(Source):
    """A named pipe, or standard input if there is no path."""

    is_stream = True

    def __init__(self, path: Path | None) -> None:
        self._path, self.name = path, str(path or "standard input")

    def blocks(self, request: Request) -> Iterator[Block]:
        with self._opened() as pipe, contextlib.suppress(Stopped):
            yield from read_blocks(gathering(pipe, request.stop), self.name, None, request)

    def _opened(self) -> io.FileIO:
        try:
            if self._path is None:
                return io.FileIO(0, closefd=False)
            # A plain open would wait for a writer, and could not be stopped.
            return io.FileIO(os.open(self._path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)))
        except OSError as error:
            raise DataError(f"{self.name}: {error.strerror}.") from None


class Frame(Source):
    name = "the table"
    is_in_memory = True

    def __init__(self, frame: Any) -> None:
        self.table = as_table(frame)
        self.size = self.table.num_rows

    def blocks(self, request: Request) -> Iterator[Block]:
        header = Header(column_names(self.table.schema), self.name)
        return blocks_of(gathered(self.table.to_batches()), header, self.table.num_rows)


class Batches(Source):
    """An Arrow reader, which may hold more than memory does."""

    name = "the table"
    is_stream = True

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._reader = reader

    def blocks(self, request: Request) -> Iterator[Block]:
        header = Header(column_names(self._reader.schema), self.name)
        return blocks_of(gathered(self._reader), header, None)


def sources_of(data: Any) -> list[Source]:
    items = data if isinstance(data, list | tuple) else [data]
    if not items:
        raise DataError("No input was given.")
    if sum(isinstance(item, str) and item == "-" for item in items) > 1:
        raise SettingsError("Standard input can be read only once: give - once.")
    return [source for item in items for source in _sources(item)]


def _sources(item: Any) -> list[Source]:
    if isinstance(item, pa.RecordBatchReader):
        return [Batches(item)]
    if not isinstance(item, str | os.PathLike):
        return [Frame(item)]
    if item == "-":
        return [Pipe(None)]
    if not os.fspath(item):
        raise DataError("An input's name is empty.")
    path = Path(item)
    if path.is_dir():
        return list(Folder(path).parts)
    return [Pipe(path) if path.is_fifo() or path.is_char_device() else File(path)]
