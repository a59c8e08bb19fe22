"""A Delta table as a source. Its position is the last version whose rows were all learned.

A run that stops on the way to a later version also stores that version, and how many rows it learned.
"""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from trenches.errors import DataError, Place
from trenches.notices import Notices
from trenches.readers.block import Block
from trenches.readers.request import Request
from trenches.readers.sources import folders, table_formats
from trenches.readers.sources.delta.changes import Changes, UnknownRowsError
from trenches.readers.sources.delta.row_hashes import Tally, hashes_of
from trenches.readers.sources.delta.snapshot import Snapshot
from trenches.readers.sources.source import GrowingSource, Position
from trenches.stores.locations import Location


class DeltaTable(GrowingSource):
    def __init__(self, root: Location, folder: Location) -> None:
        """`folder` is the root, or a partition below it."""
        self._root, self.name, self._latest = root, str(folder), Snapshot(root)
        below = folder.resolve().parts[len(root.resolve().parts) :]
        self._prefix = "".join(f"{name}/" for name in below)
        self._partition = dict(map(self._partition_value, below))
        self._spans: list[Changes] | None = None
        self._starts: list[Position] = []
        self._skipped = self._learned = 0
        """Rows from the start of the first span."""
        self._rows_in_first: int | None = None
        self._is_resumed, self.size = False, 1

    def _partition_value(self, folder: str) -> tuple[str, Any]:
        """Return the column and the value that a folder names. Its files may lie elsewhere."""
        named = folders.partition_of([folder])
        for field in self._latest.schema:
            physical = self._latest.physical[field.name]
            for name in named.keys() & {field.name, physical}:
                value = pa.scalar(named[name] or None, pa.string())
                if pa.types.is_timestamp(field.type) and not str(value).endswith("Z"):
                    value = value.cast(pa.timestamp("us"))
                return physical, value.cast(field.type).as_py()
        raise table_formats.refusal(self.name, self._root, table_formats.DELTA)

    def resume_from(self, positions: Mapping[str, Position], notices: Notices) -> str:
        name, self._spans = self._name_among(positions, notices), []
        position = positions.get(name, {})
        since, self._is_resumed = position.get("version"), bool(position)
        try:
            if _reached(position) > self._latest.version:
                raise UnknownRowsError("the table has fewer versions than the model has learned")
            if "reading" in position:
                span = Changes(self._latest, self._partition, since, position["reading"])
                if _digest(span) != position["files"] or not span.are_present(span.files):
                    raise UnknownRowsError("the rows that the model stopped in have been rewritten")
                self._spans.append(span)
                since, self._skipped = position["reading"], position["rows"]
            if since != self._latest.version:
                self._spans.append(
                    Changes(self._latest, self._partition, since, self._latest.version)
                )
        except UnknownRowsError as reason:
            raise DataError(
                f"{reason}, so the new rows cannot be told from the learned ones. Train a new model, "
                "or say --relearn to learn all its live rows again.",
                place=Place(self.name),
            ) from None
        if self._is_resumed and not any(span.files for span in self._spans):
            notices.note(f"{self.name}: no row has been added since version {since}.")
        if any(str(file.partition) in s.emptied for s in self._spans for file in s.files):
            notices.warn(
                f"{self.name}: rows were deleted and others added in their place. All of those are "
                "taken as new. To replace rows without learning them twice, overwrite them in one commit."
            )
        self._learned = self._skipped
        self._starts = [
            {"id": span.id, "version": span.since} | {"reading": span.until, "files": _digest(span)}
            for span in self._spans
        ]
        return name

    def _name_among(self, positions: Mapping[str, Position], notices: Notices) -> str:
        """Return the name of this table's position, which is a new one if it has none."""
        # After --relearn, a table whose id has changed has two positions. The later one holds.
        for name, position in sorted(positions.items(), key=lambda each: -_reached(each[1])):
            is_here = position.get("root") == str(self._root.resolve())
            is_same = position.get("id") == self._latest.id or (is_here and self._had_id(position))
            if is_same and position["folder"] == self._prefix:
                return name
            prefixes = sorted([position.get("folder", ""), self._prefix])
            if (is_same or is_here) and prefixes[1].startswith(prefixes[0]):
                how = "under another folder" if is_same else "before it was made anew"
                notices.warn(
                    f"{self.name}: the model has learned this table {how}. It is taken as new, so "
                    "rows may be learned twice."
                )
        return f"delta {self._latest.id} /{self._prefix}"

    def _had_id(self, position: Position) -> bool:
        """Some writers give a table a new id when they change its columns."""
        version = _reached(position)
        try:
            return (
                version <= self._latest.version
                and Snapshot(self._root, version).id == position["id"]
            )
        except DataError:
            return False

    def position_after(self, rows: int) -> Position:
        self._learned += rows
        first = self._rows_in_first
        if first is not None and self._learned > first:
            return self.position_at_end() | self._starts[1] | {"rows": self._learned - first}
        return self.position_at_end() | self._starts[0] | {"rows": self._learned}

    def position_at_end(self) -> Position:
        table = self._latest
        return {
            "id": table.id,
            "root": str(table.root),
            "folder": self._prefix,
            "version": table.version,
        }

    def blocks(self, request: Request) -> Iterator[Block]:
        spans, rows = self._spans, 0
        if spans is None:
            spans = [Changes(self._latest, self._partition, None, self._latest.version)]
        for field in self._latest.kind["fields"]:
            if field["type"] == "variant":
                request.notices.note(
                    f"{self.name}: the variant {field['name']!r} is read as empty."
                )
        for span in spans:
            new = None if span.hashes is None else Tally(span.hashes)
            for number, file in enumerate(span.files):
                for block in self._latest.blocks(file, request.pool):
                    if new is not None:
                        is_new = new.take(hashes_of([block.arrays.values()]))
                        block = block.select(np.flatnonzero(is_new))
                    share = (number + (block.share_read or 0)) / len(span.files)
                    block = dataclasses.replace(block, share_read=share)
                    skipped = max(0, self._skipped - rows)
                    rows += len(block)
                    if skipped < len(block):
                        yield block.select(slice(skipped, None)) if skipped else block
            self._rows_in_first = rows if span is spans[0] else self._rows_in_first
        if not rows and not self._is_resumed:
            raise DataError("there are no rows in it.", place=Place(self.name))


def _reached(position: Position) -> int:
    return position.get("reading") or position.get("version") or 0


def _digest(span: Changes) -> str:
    """Return a hash of what a span reads, since a count of its rows means nothing for another."""
    paths = [file.path for file in span.files]
    read = paths if span.hashes is None else [*paths, len(span.hashes)]
    return hashlib.sha256(ascii(read).encode()).hexdigest()[:16]
