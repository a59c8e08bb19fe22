"""What a model has learned from: how many rows, and how far into which files."""

import dataclasses
import hashlib
import itertools
import os
from pathlib import Path
from typing import Self

_WHOLE_BYTES = 2**24
_PIECES, _PIECE_BYTES = 256, 2**14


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

    def finish(self) -> None:
        self.finished, self.marks = True, {}

    def has_bytes_of(self, other: Self) -> bool:
        return (self.size, self.fingerprint) == (other.size, other.fingerprint)


@dataclasses.dataclass
class History:
    rows: int = 0
    """Rows learned over the model's life, each pass counted."""
    rows_read: int = 0
    """The same, with those that were skipped or dropped."""
    last_query: tuple[int, float] | None = None
    """The key of the last query that subsampling decided on, and its factor."""
    losses: list[float] = dataclasses.field(default_factory=list)
    """Each variant's progressive LogLoss, summed over the model's life."""
    files: list[LearnedFile] = dataclasses.field(default_factory=list)
    served: tuple[int, int] = (0, 0)
    """How many impressions it has learned from its server's log, and how many were clicks."""
    signals: list[str] = dataclasses.field(default_factory=list)
    """The registry's versions that it uses, as NAME@VERSION."""
    latest_time: float | None = None
    weighted_shares: dict[str, float] = dataclasses.field(default_factory=dict)
    """For each column, the share of its values in the last rows learned that had a weight."""

    def recognise(self, paths: list[Path]) -> list[tuple[LearnedFile, LearnedFile | None]]:
        """A new entry for each file, and the entry from when it was learned before.

        A file is known by its bytes, so it may have been moved. Under the same name it may have
        grown, or have changed in any way if it was left unfinished.
        """
        by_content = {(file.size, file.fingerprint): file for file in self.files}
        by_name: dict[str, list[LearnedFile]] = {}
        for file in sorted(self.files, key=lambda file: -file.size):
            by_name.setdefault(file.name, []).append(file)
        unfinished = {file.name: file for file in self.files if not file.finished}
        entries = []
        for path in paths:
            size = path.stat().st_size
            entry = LearnedFile(str(path.resolve()), size, fingerprint(path, size))
            shorter = (
                file
                for file in by_name.get(entry.name, [])
                if file.size < size and fingerprint(path, file.size) == file.fingerprint
            )
            old = by_content.get((size, entry.fingerprint)) or unfinished.get(entry.name)
            entries.append((entry, old or next(shorter, None)))
        return entries

    def record(self, entry: LearnedFile, replaced: LearnedFile | None) -> None:
        if replaced is not None and (replaced.size == entry.size or not replaced.finished):
            self.files = [file for file in self.files if file is not replaced]
        self.files.append(entry)


def fingerprint(path: Path, size: int) -> str:
    """A hash of the first `size` bytes: all of a small file, evenly spaced pieces of a large one.

    Hive-style folders (`day=3`) count too: the same bytes under another day are other rows.
    """
    partition = itertools.takewhile(
        lambda name: "=" in name, reversed(path.absolute().parent.parts)
    )
    digest = hashlib.sha256(os.fsencode("/".join(partition)))
    with path.open("rb") as file:
        if size <= _WHOLE_BYTES:
            digest.update(file.read(size))
        else:
            for piece in range(_PIECES):
                file.seek(piece * (size - _PIECE_BYTES) // (_PIECES - 1))
                digest.update(file.read(_PIECE_BYTES))
    return digest.hexdigest()[:32]
