"""A Delta table as a source. Its position is the last version whose rows were all learned.

A run that stops on the way to a later version also stores that version, and how many rows it learned.
"""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa

from trenches.errors import DataError, Place
from trenches.notices import Notices
from trenches.readers.block import Block, Header
from trenches.readers.formats.parquet import read_parquet
from trenches.readers.request import Request
from trenches.readers.sources.delta.changes import Changes, Commit
from trenches.readers.sources.delta.known_rows import KnownRows
from trenches.readers.sources.delta.snapshot import DataFile, Snapshot, stored_name
from trenches.readers.sources.source import GrowingSource, Position
from trenches.stores.locations import Location, StorePath, location, read_in_order


class _Span(NamedTuple):
    """The rows that one version has, and an earlier one, or an empty table, has not."""

    since: int | None
    until: Snapshot
    added: list[DataFile]
    removed: list[DataFile]

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii([each.path for each in self.added]).encode()).hexdigest()[:16]


class DeltaTable(GrowingSource):
    def __init__(self, root: Location, folder: Location) -> None:
        """`folder` is the root, or a partition below it."""
        self._root, self.name, self._latest = root, str(folder), Snapshot(root)
        below = folder.resolve().parts[len(root.resolve().parts) :]
        self._prefix = "".join(f"{name}/" for name in below)
        self._spans: list[_Span] | None = None
        self._skipped = self._learned = 0
        """Rows from the start of the first span."""
        self._digests: list[str] = []
        self._rows_in_first: int | None = None
        self._is_resumed, self.size = False, 1

    def resume_from(self, positions: Mapping[str, Position], notices: Notices) -> str:
        name, self._spans = self._name_among(positions, notices), []
        position = positions.get(name, {})
        since, self._is_resumed = position.get("version"), bool(position)
        if (position.get("reading") or since or 0) > self._latest.version:
            raise self._cannot_go_on("the table has fewer versions than the model has learned")
        if "reading" in position:
            self._spans.append(
                self._span(since, Snapshot(self._root, position["reading"]), notices)
            )
            if self._spans[0].digest != position["files"]:
                raise self._cannot_go_on("the files that the model stopped in have been vacuumed")
            since, self._skipped = position["reading"], position["rows"]
        if since != self._latest.version:
            self._spans.append(self._span(since, self._latest, notices))
        if self._is_resumed and not any(span.added for span in self._spans):
            notices.note(f"{self.name}: no row has been added since version {since}.")
        self._learned, self._digests = self._skipped, [span.digest for span in self._spans]
        return name

    def _name_among(self, positions: Mapping[str, Position], notices: Notices) -> str:
        """Return the name of this table's position, which is a new one if it has none."""
        for name, position in positions.items():
            is_here = position.get("root") == str(self._root.resolve())
            is_same = position.get("id") == self._latest.id or (is_here and self._had_id(position))
            if is_same and position["folder"] == self._prefix:
                return name
            folders = sorted([position.get("folder", ""), self._prefix])
            if (is_same or is_here) and folders[1].startswith(folders[0]):
                how = "under another folder" if is_same else "before it was made anew"
                notices.warn(
                    f"{self.name}: the model has learned this table {how}. It is taken as new, so "
                    "rows may be learned twice."
                )
        return f"delta {self._latest.id} /{self._prefix}"

    def _had_id(self, position: Position) -> bool:
        """Some writers give a table a new id when they change its columns."""
        version: int = position["reading" if "reading" in position else "version"]
        try:
            return (
                version <= self._latest.version
                and Snapshot(self._root, version).id == position["id"]
            )
        except DataError:
            return False

    def _identity_at(self, snapshot: Snapshot) -> Position:
        return {"id": snapshot.id, "root": str(self._root.resolve()), "folder": self._prefix}

    def position_after(self, rows: int) -> Position:
        assert self._spans
        self._learned += rows
        is_second = self._rows_in_first is not None and self._learned > self._rows_in_first
        span, before = self._spans[is_second], self._rows_in_first if is_second else 0
        return self._identity_at(span.until) | {
            "version": span.since,
            "reading": span.until.version,
            "files": self._digests[is_second],
            "rows": self._learned - (before or 0),
        }

    def position_at_end(self) -> Position:
        return self._identity_at(self._latest) | {"version": self._latest.version}

    def _span(self, since: int | None, until: Snapshot, notices: Notices) -> _Span:
        if since is None:
            return _Span(None, until, self._below(until.live_files()), [])
        log = self._root / "_delta_log"
        present = {each.name: each for each in log.iterdir()}
        names = [f"{version:020}.json" for version in range(since + 1, until.version + 1)]
        if not present.keys() >= set(names):
            raise self._cannot_go_on(f"its log no longer goes back to version {since}")
        read_in_order(paths := [present[name] for name in names])
        commits = list(map(Commit.read, paths))
        for reads_compacted in False, True:
            changes = Changes.of(commits, reads_compacted)
            added = self._below(list(changes.added.values()))
            removed = self._below(list(changes.removed.values())) if added else []
            if all(self._path_of(file).is_file() for file in [*added, *removed]):
                break
        else:
            raise self._cannot_go_on(f"files that changed after version {since} have been vacuumed")
        if removed:
            notices.warn(
                f"{self.name}: files were rewritten. A row that is the same in every column as one "
                "that it replaces is taken as learned, and any other as new."
            )
        if any(frozenset(file.partition.items()) in changes.emptied for file in added):
            notices.warn(
                f"{self.name}: rows were deleted and others added in their place. All of those are "
                "taken as new. To replace rows without learning them twice, overwrite them in one commit."
            )
        if changes.updates:
            notices.note(
                f"{self.name}: learned rows have been updated. They are not learned again."
            )
        return _Span(since, until, added, removed)

    def _cannot_go_on(self, reason: str) -> DataError:
        return DataError(
            f"{reason}, so the new rows cannot be told from the learned ones. Say --relearn to learn "
            "all its live rows, or train a new model.",
            place=Place(self.name),
        )

    def _below(self, files: list[DataFile]) -> list[DataFile]:
        return [file for file in files if file.path.startswith(self._prefix)]

    def _path_of(self, file: DataFile) -> Location:
        if file.path.startswith("file:"):
            return location(urlsplit(file.path).path)
        return location(file.path) if "://" in file.path else self._root / file.path

    def blocks(self, request: Request) -> Iterator[Block]:
        spans = (
            [self._span(None, self._latest, request.notices)]
            if self._spans is None
            else self._spans
        )
        header, rows = Header(self._latest.schema.names, self.name), 0
        for span in spans:
            known = KnownRows(self._rows_of(span.removed, {}, header, request))
            for block in self._rows_of(span.added, span.until.deleted_rows(), header, request):
                block = known.others_in(block)
                skipped = max(0, self._skipped - rows) if span is spans[0] else 0
                rows += len(block)
                if skipped < len(block):
                    yield block.select(slice(skipped, None)) if skipped else block
            self._rows_in_first = rows if span is spans[0] else self._rows_in_first
        if not rows and not self._is_resumed:
            raise DataError("there are no rows in it.", place=Place(self.name))

    def _rows_of(
        self,
        files: list[DataFile],
        deleted: dict[str, np.ndarray],
        header: Header,
        request: Request,
    ) -> Iterator[Block]:
        """Yield the files' rows, with the columns that the table has now."""
        for number, file in enumerate(files):
            path = self._path_of(file)
            if isinstance(path, StorePath):
                path.listed = path.version()
            if not path.is_file():
                raise DataError("the table's log names it, but it is gone.", place=Place(str(path)))
            for block in read_parquet(path, request.pool):
                stored = dict(zip(block.header.names, block.arrays.values(), strict=True))
                for name, value in file.partition.items():
                    stored[name] = pa.repeat(pa.scalar(value, pa.string()), len(block))
                columns = _columns(stored, self._latest.fields, self._latest.schema, len(block))
                block = dataclasses.replace(
                    block,
                    header=header,
                    arrays=dict(enumerate(columns)),
                    share_read=(number + (block.share_read or 0)) / len(files),
                    relocated=lambda place, name=str(path): place._replace(file=name),  # type: ignore[misc]
                )
                if (gone := deleted.get(path.name)) is not None:
                    block = block.select(np.flatnonzero(~np.isin(block.places - 1, gone)))
                if len(block):
                    yield block


def _columns(
    stored: dict[str, pa.Array], fields: list[dict[str, Any]], types: Any, rows: int
) -> Iterator[pa.Array]:
    """Yield the array of each field. One that was added after the file was written is null."""
    for field, typed in zip(fields, types, strict=True):
        if (array := stored.get(stored_name(field).strip())) is None:
            yield pa.nulls(rows, typed.type)
        elif pa.types.is_struct(typed.type):
            parts = dict(zip((each.name for each in array.type), array.flatten(), strict=True))
            inner = list(_columns(parts, field["type"]["fields"], typed.type, rows))
            names = [each.name for each in typed.type]
            yield pa.StructArray.from_arrays(inner, names, mask=array.is_null())
        else:
            yield array
