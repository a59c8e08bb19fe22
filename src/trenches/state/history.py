"""What a model has learned from: how many rows, and how far into which files."""

import dataclasses
from collections.abc import Sequence
from typing import Self

from trenches.readers.sources.source import Position, Source

_MOST_BLENDS = _MOST_TABLES = 200


@dataclasses.dataclass
class LearnedFile:
    name: str
    size: int
    fingerprint: str
    rows: int = 0
    """How many have been read, the skipped ones too."""
    finished: bool = False
    marks: dict[str, str] = dataclasses.field(default_factory=dict)
    """While it is unfinished, the digests of some of those rows, by their number."""

    cursor: int = 0
    """If workers learned those rows, the byte or the row group that follows them."""
    digests: list[str] = dataclasses.field(default_factory=list)
    """Once it is finished, those of `RowDigests`, which no format or compression changes."""
    unlabelled: str = ""
    """The digest of its first rows without their labels."""
    learned_last_row: bool = False
    """Whether its last row is known to be learned. If not, it is read again once it is whole."""

    def finish(self) -> None:
        self.finished, self.marks = True, {}

    def has_bytes_of(self, other: Self) -> bool:
        return (self.size, self.fingerprint) == (other.size, other.fingerprint)


@dataclasses.dataclass
class Amendment:
    row: int
    """How many rows the model had learned."""
    changes: list[str]


@dataclasses.dataclass
class History:
    rows: int = 0
    """Rows learned over the model's life, each pass counted."""
    rows_read: int = 0
    """The same, with those that were skipped or dropped."""
    rows_reread: int = 0
    """Those of them that were read in a second or later pass."""
    last_query: tuple[int, float] | None = None
    """The key of the last query that subsampling decided on, and its factor."""
    losses: list[float] = dataclasses.field(default_factory=list)
    """Each variant's progressive LogLoss, summed over the model's life."""
    files: list[LearnedFile] = dataclasses.field(default_factory=list)
    tables: list[LearnedFile] = dataclasses.field(default_factory=list)
    """The last tables that were learned from memory. They are never skipped."""
    served: tuple[int, int] = (0, 0)
    """How many impressions it has learned from its server's log, and how many were clicks."""
    signals: list[str] = dataclasses.field(default_factory=list)
    """The registry's versions that it uses, as NAME@VERSION."""
    latest_time: float | None = None
    weighted_shares: dict[str, float] = dataclasses.field(default_factory=dict)
    """For each column, the share of its values in the last rows learned that had a weight."""
    interactions: list[tuple[str, str, float]] = dataclasses.field(default_factory=list)
    """The pairs of columns that mattered most in those rows, and their effect on the log-odds."""
    column_counts: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    """For each column: recent rows, those without a value, values, and values seen for the first time."""
    amendments: list[Amendment] = dataclasses.field(default_factory=list)
    positions: dict[str, Position] = dataclasses.field(default_factory=dict)
    """How far each Kafka topic and Delta table has been learned."""
    blend_weights: list[tuple[int, dict[str, float]]] = dataclasses.field(default_factory=list)
    """The rows after which the blend was fitted, and the weights that it got."""
    notes_said: list[str] = dataclasses.field(default_factory=list)
    """See `Notices.said`."""

    def record_blend(self, row: int, weights: dict[str, float]) -> None:
        if len(self.blend_weights) >= _MOST_BLENDS:  # The older half is thinned.
            del self.blend_weights[1 : _MOST_BLENDS // 2 : 2]
        self.blend_weights.append((row, {name: round(w, 3) for name, w in weights.items()}))

    def record_amendment(self, changes: list[str]) -> None:
        """Note some changes, together with any others that were made at this row."""
        if changes and self.amendments and self.amendments[-1].row == self.rows:
            self.amendments[-1].changes += changes
        elif changes:
            self.amendments.append(Amendment(self.rows, changes))

    def recognise(
        self, sources: Sequence[Source]
    ) -> dict[Source, tuple[LearnedFile, LearnedFile | None]]:
        """Return a new entry for each source that has an identity, and its old entry, if any.

        A source is recognised by its content, so it may have been moved. Under the same name it
        may have grown, or have changed in any way if it was left unfinished.
        """
        by_content = {(file.size, file.fingerprint): file for file in self.files}
        by_name: dict[str, list[LearnedFile]] = {}
        for file in sorted(self.files, key=lambda file: -file.size):
            by_name.setdefault(file.name, []).append(file)
        unfinished = {file.name: file for file in self.files if not file.finished}
        entries = {}
        for source in sources:
            identity = source.identity()
            if identity is None:
                continue
            name, size, fingerprint = identity
            entry = LearnedFile(name, size, fingerprint(size))
            shorter = (
                file
                for file in by_name.get(entry.name, [])
                if file.size < size and fingerprint(file.size) == file.fingerprint
            )
            old = by_content.get((size, entry.fingerprint)) or unfinished.get(entry.name)
            entries[source] = entry, old or next(shorter, None)
        return entries

    def record_table(self, entry: LearnedFile) -> None:
        others = [each for each in self.tables if each.digests != entry.digests]
        self.tables = [*others, entry][-_MOST_TABLES:]

    def record(self, entry: LearnedFile, replaced: LearnedFile | None) -> None:
        if replaced is not None and (replaced.size == entry.size or not replaced.finished):
            self.files = [file for file in self.files if file is not replaced]
        self.files.append(entry)
