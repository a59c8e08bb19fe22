"""The durable log of impressions and clicks, and the decision on each impression's label.

Times are on the log's own clock, which runs only while the log can take clicks.
"""

import contextlib
import dataclasses
import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from trenches.errors import TrenchesError

VERSION = 1
_TABLES = f"""
BEGIN;
CREATE TABLE totals (json TEXT NOT NULL);
INSERT INTO totals VALUES ('{{}}');
-- `label` is NULL until the window has closed.
CREATE TABLE impressions (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL, at REAL NOT NULL, row BLOB NOT NULL, label INTEGER
);
-- `number` is NULL while there is only a click.
CREATE TABLE ids (
    id TEXT PRIMARY KEY, at REAL NOT NULL, number INTEGER, click INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX ids_by_time ON ids (at);
CREATE INDEX lone_clicks ON ids (at) WHERE number IS NULL;
PRAGMA user_version = {VERSION};
COMMIT;
"""
_UNCLICKED, _CLICKED, _LATE = range(3)
_MOST_AT_ONCE = 2000
# A longer gap means that the process was stalled and took no clicks, so it does not count.
_LONGEST_STEP = 2.0
_SECONDS_HELD_AFTER_FAILURE = 2.0


class StorageError(TrenchesError):
    """The log or Redis failed, and none of the events was stored."""


class BacklogError(Exception):
    """Too many impressions are pending, and none of the new ones was stored."""


@dataclasses.dataclass
class Totals:
    clock: float = 0.0
    impressions: int = 0
    """How many have been logged, which is also the last one's number."""
    decided: int = 0
    trimmed: int = 0
    late_clicks: int = 0
    orphan_clicks: int = 0
    orphans_until: float = -1.0
    """Clicks without an impression have been counted up to this time."""
    repeats: int = 0
    refused: int = 0
    origin: str = ""
    """The digest of the model that the state began with."""
    reader: str = ""
    """This learner's id, with which it claims a Redis stream."""
    joined: tuple[str, int, int] = ("", 0, 0)
    """The file of joined rows, its length, and the last impression in it."""


class Log:
    def __init__(self, path: Path, wait: float, remember: float, most_pending: int) -> None:
        self._wait, self._remember, self._most_pending = wait, remember, most_pending
        self._lock, self._stepped = threading.Lock(), time.monotonic()
        try:
            self._db = db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise TrenchesError(f"{path}: its format is version {version}. Upgrade Trenches.")
            db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            )
            if not version:
                db.executescript(_TABLES)
            self.totals = Totals(**json.loads(db.execute("SELECT json FROM totals").fetchone()[0]))
        except sqlite3.Error as error:
            raise TrenchesError(f"{path}: the log cannot be opened: {error}.") from None
        self._stored = self.totals

    def start_clock(self) -> None:
        self._stepped = time.monotonic()

    def hold_clock(self) -> None:
        self._stepped = time.monotonic() + _SECONDS_HELD_AFTER_FAILURE

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Totals]:
        """Yield the totals. Changes to them and to the tables are stored together, or not at all."""
        with self._lock:
            now, db, changes = time.monotonic(), self._db, self._db.total_changes
            step = min(max(now - self._stepped, 0), _LONGEST_STEP)
            totals = dataclasses.replace(self.totals, clock=self.totals.clock + step)
            try:
                with db:
                    db.execute("BEGIN")
                    yield totals
                    if is_stored := db.total_changes > changes or self._needs_storing(totals):
                        db.execute("UPDATE totals SET json = ?", [json.dumps(vars(totals))])
            except sqlite3.Error as error:
                self.hold_clock()
                raise StorageError(f"The log cannot be written: {error}.") from None
            self.totals, self._stepped = totals, max(now, self._stepped)
            self._stored = totals if is_stored else self._stored

    def _needs_storing(self, totals: Totals) -> bool:
        """Return whether to store the totals. If only the clock moved, that is done at intervals."""
        pause = 1 if totals.impressions > totals.decided else 60
        still = dataclasses.replace(totals, clock=self._stored.clock)
        return still != self._stored or totals.clock - self._stored.clock >= pause

    def _known(self, name: str) -> tuple[float, int | None, int] | None:
        return self._db.execute("SELECT at, number, click FROM ids WHERE id = ?", [name]).fetchone()

    def add_impressions(self, impressions: Sequence[tuple[str, bytes]], capped: bool = True) -> int:
        """Log pairs of an id and a row, and return how many were repeats."""
        with self.transaction() as totals:
            first = totals.impressions
            for name, row in impressions:
                at, number, click = self._known(name) or (totals.clock, None, _UNCLICKED)
                if number is None:
                    totals.impressions += 1
                    totals.orphan_clicks -= click == _CLICKED and at <= totals.orphans_until
                    new = name, totals.clock, totals.impressions
                    self._db.execute("REPLACE INTO ids VALUES (?, ?, ?, ?)", [*new, click])
                    self._db.execute(
                        "INSERT INTO impressions (id, at, number, row) VALUES (?, ?, ?, ?)",
                        [*new, row],
                    )
            added = totals.impressions - first
            if capped and added and totals.impressions - totals.decided > self._most_pending:
                raise BacklogError(f"The limit is {self._most_pending:,} pending impressions.")
            totals.repeats += len(impressions) - added
        return len(impressions) - added

    def add_clicks(self, names: Sequence[str]) -> int:
        """Log the clicked ids, and return how many were repeats."""
        with self.transaction() as totals:
            repeats = 0
            for name in names:
                at, number, click = self._known(name) or (totals.clock, None, _UNCLICKED)
                if click != _UNCLICKED:
                    repeats += 1
                    continue
                is_late = number is not None and (
                    number <= totals.decided or totals.clock > at + self._wait
                )
                totals.late_clicks += is_late
                new = name, at, number, _LATE if is_late else _CLICKED
                self._db.execute("REPLACE INTO ids VALUES (?, ?, ?, ?)", new)
            totals.repeats += repeats
        return repeats

    def close_windows(self) -> None:
        """Label the impressions whose wait is over, count orphans, and forget old ids."""
        with self.transaction() as totals:
            closed, execute = totals.clock - self._wait, self._db.execute
            totals.decided += execute(
                "UPDATE impressions SET label = (SELECT click = ? FROM ids WHERE id = impressions.id) "
                "WHERE number > ? AND number <= ? AND at <= ?",
                [_CLICKED, totals.decided, self._last_due(totals.decided, closed), closed],
            ).rowcount
            orphans, last = execute(
                "SELECT count(*), max(at) FROM ids WHERE number IS NULL AND at > ? AND at <= ?",
                [totals.orphans_until, closed],
            ).fetchone()
            if orphans:
                totals.orphan_clicks, totals.orphans_until = totals.orphan_clicks + orphans, last
            execute(
                "DELETE FROM ids WHERE id IN (SELECT id FROM ids WHERE at < ? ORDER BY at LIMIT ?) "
                "AND coalesce(number, 0) <= ?",
                [totals.clock - self._remember, 2 * _MOST_AT_ONCE, totals.decided],
            )

    def _last_due(self, decided: int, closed: float) -> int:
        query = "SELECT at FROM impressions WHERE number = ?"
        (first,) = self._db.execute(query, [decided + 1]).fetchone() or [closed + 1]
        return decided + _MOST_AT_ONCE if first <= closed else decided

    def decided_after(self, number: int, most: int) -> list[tuple[bytes, int]]:
        """Return the row and label of up to `most` labelled impressions after `number`."""
        with self.transaction() as totals:
            return self._db.execute(
                "SELECT row, label FROM impressions WHERE number > ? AND number <= ? ORDER BY number",
                [number, min(totals.decided, number + most)],
            ).fetchall()

    def seconds_until_due(self, number: int) -> float | None:
        """Return how long until an impression's window closes, or None if it is not in the log."""
        with self._lock, contextlib.suppress(sqlite3.Error):
            for (at,) in self._db.execute(
                "SELECT at FROM impressions WHERE number = ?", [number]
            ).fetchall():
                return at + self._wait - self.totals.clock
        return None

    def trim(self, number: int) -> None:
        """Delete the impressions up to `number`, a limited count in each call."""
        if number > self.totals.trimmed:
            with self.transaction() as totals:
                totals.trimmed = min(number, totals.trimmed + 2 * _MOST_AT_ONCE)
                self._db.execute("DELETE FROM impressions WHERE number <= ?", [totals.trimmed])

    def close(self) -> None:
        with self._lock:
            self._db.close()
