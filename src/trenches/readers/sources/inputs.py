"""Chooses the source for each input of a job. All are checked before any is read."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from trenches.errors import DataError, SettingsError
from trenches.readers.sources.files import File, files_in
from trenches.readers.sources.frames import BatchReader, Frame
from trenches.readers.sources.pipes import Pipe
from trenches.readers.sources.source import Source


def sources_of(data: Any) -> list[Source]:
    items = data if isinstance(data, list | tuple) else [data]
    if not items:
        raise DataError("No input was given.")
    if sum(isinstance(item, str) and item == "-" for item in items) > 1:
        raise SettingsError("Standard input can be read only once: give - once.")
    return [source for item in items for source in _sources(item)]


def _sources(item: Any) -> list[Source]:
    if isinstance(item, pa.RecordBatchReader):
        return [BatchReader(item)]
    if not isinstance(item, str | os.PathLike):
        return [Frame(item)]
    if item == "-":
        return [Pipe(None)]
    if not os.fspath(item):
        raise DataError("An input's name is empty.")
    path = Path(item)
    if path.is_dir():
        return files_in(path)
    return [Pipe(path) if path.is_fifo() or path.is_char_device() else File(path)]
