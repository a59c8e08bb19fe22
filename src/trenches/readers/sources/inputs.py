"""Chooses the source for each input of a job. All are checked before any is read."""

import os
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from trenches.errors import DataError, Place, SettingsError, StoreError, missing_extra
from trenches.readers.sources import folders, table_formats
from trenches.readers.sources.files import File, files_of
from trenches.readers.sources.frames import BatchReader, Frame
from trenches.readers.sources.pipes import Pipe
from trenches.readers.sources.source import Source
from trenches.settings import Settings
from trenches.stores.locations import Location, location

_WILDCARD = re.compile(r"[*?[]")


def sources_of(data: Any, settings: Settings | None = None) -> list[Source]:
    items = data if isinstance(data, list | tuple) else [data]
    if not items:
        raise DataError("No input was given.")
    if sum(isinstance(item, str) and item == "-" for item in items) > 1:
        raise SettingsError("Standard input can be read only once: give - once.")
    try:
        sources = [source for item in items for source in _sources(item, settings)]
    except StoreError as error:
        raise DataError(str(error)) from None
    for source in sources[:-1]:
        if source.is_stream and source.keeps_position:
            raise SettingsError(
                f"{source.name} never ends, so what follows it would not be read. Say --until-end."
            )
    return sources


def is_topic(item: Any) -> bool:
    return isinstance(item, str) and item.lower().startswith("kafka://")


def _sources(item: Any, settings: Settings | None) -> list[Source]:
    if isinstance(item, pa.RecordBatchReader):
        return [BatchReader(item)]
    if not isinstance(item, str | os.PathLike):
        return [Frame(item)]
    if item == "-":
        return [Pipe(None)]
    if not os.fspath(item):
        raise DataError("An input's name is empty.")
    if is_topic(item):
        with missing_extra("kafka"):
            from trenches.readers.sources.kafka.topic import Topic
        return [Topic(str(item), settings or Settings())]
    path = location(item)
    if _WILDCARD.search(str(path)) and not path.exists():
        return _matching(path)
    if path.is_dir():
        return _in_folder(path)
    if isinstance(path, Path) and (path.is_fifo() or path.is_char_device()):
        return [Pipe(path)]
    file = File(path)
    table_formats.refuse_part(str(path), [path])
    return [file]


def _in_folder(folder: Location) -> list[Source]:
    if table_formats.format_of(folder) == table_formats.DELTA:
        return [_delta_table(folder, folder)]
    if not (paths := list(folders.parts_of(folder))):
        raise DataError("there are no data files in this folder.", place=Place(str(folder)))
    if any(map(table_formats.may_be_part, paths)) and (
        table := table_formats.enclosing_table(folder.resolve().parent)
    ):
        if table[1] != table_formats.DELTA:
            raise table_formats.refusal(str(folder), *table)
        return [_delta_table(table[0], folder)]
    return files_of(str(folder), folder, paths)


def _delta_table(root: Location, folder: Location) -> Source:
    with missing_extra("delta"):
        from trenches.readers.sources.delta.table import DeltaTable
    return DeltaTable(root, folder)


def _matching(pattern: Location) -> list[Source]:
    root, parts = pattern, list[str]()
    while _WILDCARD.search(str(root)) and (not parts or not root.is_dir()):
        root, parts = root.parent, [root.name, *parts]
    if not root.is_dir() or not (paths := list(dict.fromkeys(folders.matches_in(root, parts)))):
        raise DataError("no file has this name or matches it.", place=Place(str(pattern)))
    table_formats.refuse_part(str(pattern), paths)
    return files_of(str(pattern), root, paths)
