"""Works out from a Delta table's log which files hold the rows that were added between two versions."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from trenches.readers.sources.delta.snapshot import DataFile
from trenches.readers.sources.folders import natural_order, partition_of
from trenches.stores.locations import Location

_ONLY_REWRITE = "DELETE", "UPDATE", "RESTORE"


@dataclasses.dataclass
class Commit:
    operation: str = ""
    added: dict[str, DataFile] = dataclasses.field(default_factory=dict)
    removed: dict[str, DataFile] = dataclasses.field(default_factory=dict)
    changes_rows: bool = False
    """False for a compaction."""

    @classmethod
    def read(cls, path: Location) -> "Commit":
        commit = cls()
        for line in filter(str.strip, path.read_text(encoding="utf-8").split("\n")):
            action: dict[str, Any] = json.loads(line)
            commit.operation = action.get("commitInfo", {}).get("operation") or commit.operation
            for kind, files in ("add", commit.added), ("remove", commit.removed):
                if own := action.get(kind):
                    name, values = unquote(own["path"]), own.get("partitionValues")
                    values = partition_of(name.split("/")[:-1]) if values is None else values
                    files[name] = DataFile(
                        name, {key: text or None for key, text in values.items()}
                    )
                    commit.changes_rows |= own["dataChange"]
        # A file that only gets another deletion vector is removed and added under one name.
        both = commit.added.keys() & commit.removed.keys()
        names = sorted(commit.added.keys() - both, key=natural_order)
        commit.added = {name: commit.added[name] for name in names}
        commit.removed = {name: file for name, file in commit.removed.items() if name not in both}
        return commit


@dataclasses.dataclass
class Changes:
    """The new rows are those of the `added` files, less those of the `removed` ones."""

    added: dict[str, DataFile] = dataclasses.field(default_factory=dict)
    removed: dict[str, DataFile] = dataclasses.field(default_factory=dict)
    updates: int = 0
    """How many commits only changed rows that were learned before."""
    emptied: set[frozenset[tuple[str, str | None]]] = dataclasses.field(default_factory=set)
    """The partitions from which whole files of learned rows were deleted."""

    @classmethod
    def of(cls, commits: list[Commit], reads_compacted: bool) -> "Changes":
        """With `reads_compacted`, files that were compacted from new rows alone stand for those."""
        changes, has_new_rows = cls(), set[str]()
        for commit in commits:
            is_of_new_rows = not has_new_rows.isdisjoint(commit.removed)
            if not commit.changes_rows:
                has_new_rows.update(commit.added if is_of_new_rows else ())
                for part in _by_partition(commit) if reads_compacted else ():
                    if part.removed.keys() <= changes.added.keys():
                        changes._apply(part)
            elif commit.operation in _ONLY_REWRITE and not is_of_new_rows:
                changes.updates += commit.operation == "UPDATE"
                whole = commit.removed.values() if not commit.added else ()
                changes.emptied.update(frozenset(file.partition.items()) for file in whole)
            else:
                has_new_rows.update(commit.added)
                changes._apply(commit)
        return changes

    def _apply(self, commit: Commit) -> None:
        for files, own, other in (
            (commit.removed, self.removed, self.added),
            (commit.added, self.added, self.removed),
        ):
            for name, file in files.items():
                if other.pop(name, None) is None:
                    own[name] = file


def _by_partition(commit: Commit) -> Iterator[Commit]:
    parts: dict[frozenset[tuple[str, str | None]], Commit] = {}
    for kind in "added", "removed":
        for name, file in getattr(commit, kind).items():
            part = parts.setdefault(frozenset(file.partition.items()), Commit())
            getattr(part, kind)[name] = file
    return (part for part in parts.values() if part.added and part.removed)
