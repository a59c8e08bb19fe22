"""Finds the rows that a Delta table has gained between two versions, by comparing snapshots."""

import json
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from trenches.errors import DataError
from trenches.readers.read_ahead import ReadAhead
from trenches.readers.sources.delta.row_hashes import hashes_of, without
from trenches.readers.sources.delta.snapshot import DataFile, Snapshot
from trenches.readers.sources.folders import natural_order
from trenches.stores.locations import read_in_order

_APPEND, _COMPACTION = "append", "compaction"


class UnknownRowsError(Exception):
    """Says why the new rows cannot be told from the learned ones."""


class _Step(NamedTuple):
    """One commit, or several appends or compactions in a row."""

    version: int
    operation: str
    paths: list[str]
    has_feed: bool = False


class Changes:
    """The new rows are those of `files`. If there are `hashes`, only the rows that have them."""

    def __init__(
        self, latest: Snapshot, partition: dict[str, Any], since: int | None, until: int
    ) -> None:
        self.since, self.until, self._latest = since, until, latest
        self.id = self._at(until).id
        self.files: list[DataFile] = []
        self.hashes: np.ndarray | None = None
        self.emptied: set[str] = set()
        """The partitions from which whole files of learned rows were deleted."""
        if since is None:
            self.files = self._at(until).files(partition)
            return
        steps = _steps(latest, since, until)
        try:
            first = live = self._at(since).files(partition)
        except DataError:
            if (latest.root / "_delta_log" / f"{0:020}.json").is_file():
                raise
            raise UnknownRowsError(f"its log no longer goes back to version {since}") from None
        with_new_rows: set[DataFile] = set()
        for step in steps:
            before, live = live, self._at(step.version).files(partition)
            removed, added = _less(before, live), _less(live, before)
            only_rewrites = step.operation in (_COMPACTION, "DELETE", "UPDATE")
            if only_rewrites and with_new_rows.isdisjoint(removed):
                self.emptied.update(str(file.partition) for file in removed if not added)
                continue
            with_new_rows.update(added)
            if step.operation != _COMPACTION:
                order = {path: number for number, path in enumerate(step.paths)}
                self._apply(step, removed, sorted(added, key=lambda file: order.get(file.path, 0)))
        if self.hashes is None and not self.are_present(self.files):
            # Only appends count, so the compacted files of their partitions can stand for them.
            partitions = {str(file.partition) for file in self.files}
            if any(step.operation not in (_APPEND, _COMPACTION) for step in steps):
                raise UnknownRowsError(f"files written after version {since} have been vacuumed")
            removed = [file for file in _less(first, live) if str(file.partition) in partitions]
            self.files = [file for file in _less(live, first) if str(file.partition) in partitions]
            if removed:
                self.hashes = without(self._hashes(self.files), self._hashes(removed))

    def _apply(self, step: _Step, removed: list[DataFile], added: list[DataFile]) -> None:
        if self.hashes is None and not removed and step.operation != "RESTORE":
            self.files += added
            return
        new = self._hashes(self.files) if self.hashes is None else self.hashes
        before, after = self._hashes(removed), self._hashes(added)
        inserted, is_update = after[:0], step.operation == "UPDATE"
        if step.operation == "MERGE" and step.has_feed:
            snapshot = self._at(step.version)
            if snapshot.kind == self._latest.kind:
                inserted, deleted = (
                    hashes_of(snapshot.change_feed(c)) for c in ("insert", "delete")
                )
                new, before = without(new, deleted), without(before, deleted)
                after, is_update = without(after, inserted), True
        gone, come = without(before, after), without(after, before)
        learned = len(without(gone, new))
        if is_update and learned == len(gone):
            come = come[:0]
        elif len(come) and step.operation == "RESTORE":
            raise UnknownRowsError(f"version {step.version} restored rows that may be learned")
        elif len(come) and learned:
            needs_feed = step.operation == "MERGE" and not step.has_feed
            hint = " (with delta.enableChangeDataFeed, later merges can be followed)"
            raise UnknownRowsError(
                f"version {step.version} changed learned rows along with others{hint * needs_feed}"
            )
        self.hashes = np.concatenate([without(new, gone), come, inserted])
        self.files += added if len(come) or len(inserted) else []

    def are_present(self, files: list[DataFile]) -> bool:
        return all(self._latest.path_of(file.path).is_file() for file in files)

    def _hashes(self, files: list[DataFile]) -> np.ndarray:
        if not self.are_present(files):
            raise UnknownRowsError(f"files changed after version {self.since} have been vacuumed")
        blocks = (block for file in files for block in self._latest.blocks(file, ReadAhead()))
        return hashes_of(block.arrays.values() for block in blocks)

    def _at(self, version: int) -> Snapshot:
        return (
            self._latest
            if version == self._latest.version
            else Snapshot(self._latest.root, version)
        )


def _less(files: list[DataFile], others: list[DataFile]) -> list[DataFile]:
    excluded = set(others)
    return [file for file in files if file not in excluded]


def _steps(table: Snapshot, since: int, version: int) -> list[_Step]:
    """Return the steps that lead to a version, without those that a RESTORE has undone.

    `deltalake`'s history would not do: it lacks `dataChange`, and any commit without `commitInfo`.
    """
    steps: list[_Step] = []
    log = {each.name: each for each in (table.root / "_delta_log").iterdir()}
    names = [f"{each:020}.json" for each in range(version, since, -1)]
    if not log.keys() >= set(names):
        raise UnknownRowsError(f"its log no longer goes back to version {since}")
    read_in_order([log[name] for name in names])
    while version > since:
        lines = log[f"{version:020}.json"].read_text(encoding="utf-8").split("\n")
        actions = [json.loads(line) for line in lines if line.strip()]
        infos, adds, removes, feed = (
            [each[kind] for each in actions if each.get(kind)]
            for kind in ("commitInfo", "add", "remove", "cdc")
        )
        info = infos[0] if infos else {}
        operation, previous = info.get("operation", ""), version - 1
        if operation == "RESTORE":
            target = str(info.get("operationParameters", {}).get("version"))
            previous = min(int(target), previous) if target.isdigit() else previous
        elif {each["dataChange"] for each in adds + removes} == {False}:
            operation = _COMPACTION
        elif not removes:
            operation = _APPEND
        paths = sorted((unquote(each["path"]) for each in adds), key=natural_order)
        if steps and steps[-1].operation == operation and operation in (_APPEND, _COMPACTION):
            steps[-1].paths[:0] = paths
        elif operation != "RESTORE" or previous < since or not target.isdigit():
            steps.append(_Step(version, operation, paths, bool(feed)))
        version = previous
    return steps[::-1]
