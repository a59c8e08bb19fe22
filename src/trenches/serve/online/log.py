"""The durable log of impressions and clicks, and the decision on the label of each stage of waiting.

Without --stages, the whole wait is one stage.

Times are on the log's own clock, which runs only while the log can take clicks.
"""

import contextlib
import dataclasses
import heapq
import itertools
import json
import math
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from trenches.errors import TrenchesError

# Each script makes the next version out of the one before.
_FIRST_TABLES = """
CREATE TABLE totals (json TEXT NOT NULL);
INSERT INTO totals VALUES ('{}');
CREATE TABLE impressions (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL, at REAL NOT NULL, row BLOB NOT NULL, label INTEGER
);
-- `number` is NULL while there is only a click.
CREATE TABLE ids (
    id TEXT PRIMARY KEY, at REAL NOT NULL, number INTEGER, click INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX ids_by_time ON ids (at);
CREATE INDEX lone_clicks ON ids (at) WHERE number IS NULL;
"""
_WITH_STAGES = """
-- The rows to be learned. This one and all later ones are of impressions after number `floor`.
CREATE TABLE decisions (
    number INTEGER PRIMARY KEY, impression INTEGER NOT NULL, stage INTEGER NOT NULL,
    label INTEGER NOT NULL, closed_at REAL NOT NULL, floor INTEGER NOT NULL
);
INSERT INTO decisions SELECT number, number, 0, label, at, number - 1 FROM impressions
    WHERE label IS NOT NULL;
-- The stage in which the click came.
ALTER TABLE ids ADD COLUMN stage INTEGER NOT NULL DEFAULT 0;
"""
_SCRIPTS = _FIRST_TABLES, _WITH_STAGES
VERSION = len(_SCRIPTS)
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
    closed: tuple[int, ...] = ()
    """For each stage, the last impression for which it is over."""
    stage_ends: Sequence[float] = ()
    """With --stages, the seconds after which each ends."""
    decided: int = 0
    """How many rows there have been to learn."""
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
    """The file of joined rows, its length, and the number of the last row in it."""


class Log:
    def __init__(
        self, path: Path, stage_ends: Sequence[float], remember: float, most_pending: int
    ) -> None:
        self._ends, self._remember, self._most_pending = stage_ends, remember, most_pending
        self._lock, self._stepped = threading.Lock(), time.monotonic()
        try:
            self._db = db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise TrenchesError(f"{path}: its format is version {version}. Upgrade Trenches.")
            db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            )
            if scripts := "".join(_SCRIPTS[version:]):
                db.executescript(f"BEGIN; {scripts} PRAGMA user_version = {VERSION}; COMMIT;")
            self.totals = Totals(**json.loads(db.execute("SELECT json FROM totals").fetchone()[0]))
        except sqlite3.Error as error:
            raise TrenchesError(f"{path}: the log cannot be opened: {error}.") from None
        if not self.totals.impressions or not self.totals.closed:  # Version 1 has one stage.
            stages = 1 if self.totals.impressions else len(stage_ends)
            self.totals.closed = (self.totals.decided,) * stages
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
        pause = 1 if totals.impressions > totals.closed[-1] else 60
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
                    self._db.execute("REPLACE INTO ids VALUES (?, ?, ?, ?, 0)", [*new, click])
                    self._db.execute(
                        "INSERT INTO impressions (id, at, number, row) VALUES (?, ?, ?, ?)",
                        [*new, row],
                    )
            added = totals.impressions - first
            if capped and added and totals.impressions - totals.closed[-1] > self._most_pending:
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
                stage = 0 if number is None else self._open_stage(totals, number, at)
                is_late = stage == len(self._ends)
                totals.late_clicks += is_late
                new = name, at, number, _LATE if is_late else _CLICKED, stage
                self._db.execute("REPLACE INTO ids VALUES (?, ?, ?, ?, ?)", new)
            totals.repeats += repeats
        return repeats

    def _open_stage(self, totals: Totals, number: int, at: float) -> int:
        """Return the stage that an impression is in now, or the number of stages if its wait is over."""
        stages = zip(totals.closed, self._ends, strict=True)
        return sum(number <= closed or totals.clock > at + end for closed, end in stages)

    def close_windows(self) -> None:
        """Label the stages that are over, count orphans, and forget old ids."""
        with self.transaction() as totals:
            self._close_stages(totals)
            closed, execute = totals.clock - self._ends[-1], self._db.execute
            orphans, last = execute(
                "SELECT count(*), max(at) FROM ids WHERE number IS NULL AND at > ? AND at <= ?",
                [totals.orphans_until, closed],
            ).fetchone()
            if orphans:
                totals.orphan_clicks, totals.orphans_until = totals.orphan_clicks + orphans, last
            execute(
                "DELETE FROM ids WHERE id IN (SELECT id FROM ids WHERE at < ? ORDER BY at LIMIT ?) "
                "AND coalesce(number, 0) <= ?",
                [totals.clock - self._remember, 2 * _MOST_AT_ONCE, totals.closed[-1]],
            )

    def _close_stages(self, totals: Totals) -> None:
        """Decide some of the stages that are over, in the order in which they closed."""
        due = [self._due(totals, stage) for stage in range(len(self._ends))]
        closed, rows = list(totals.closed), []
        for at, number, stage, click in itertools.islice(heapq.merge(*due), _MOST_AT_ONCE):
            closed[stage] = number
            if click is None or click >= stage:
                totals.decided += 1
                rows.append((totals.decided, number, stage, click == stage, at, totals.closed[-1]))
        self._db.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", rows)
        totals.closed = tuple(closed)

    def _due(self, totals: Totals, stage: int) -> list[tuple[float, int, int, int | None]]:
        """Return when a stage closed for the next impressions, and the stage of each one's click."""
        last, end = totals.closed[stage], self._ends[stage]
        if self._closing_time(last + 1, end) > totals.clock:
            return []
        return self._db.execute(
            "SELECT shown.at + :end, shown.number, :stage, CASE click WHEN :clicked THEN stage END "
            "FROM impressions AS shown LEFT JOIN ids USING (id) WHERE shown.number > :last "
            "AND shown.number <= :last + :most AND shown.at + :end <= :now ORDER BY shown.number",
            {"end": end, "stage": stage, "clicked": _CLICKED, "last": last}
            | {"most": _MOST_AT_ONCE, "now": totals.clock},
        ).fetchall()

    def _closing_time(self, number: int, end: float) -> float:
        found = self._db.execute("SELECT at FROM impressions WHERE number = ?", [number]).fetchone()
        return found[0] + end if found else math.inf

    def decided_after(self, number: int, most: int) -> list[tuple[bytes, int, int]]:
        """Return the row, label and stage of up to `most` decisions after `number`."""
        with self.transaction():
            return self._db.execute(
                "SELECT row, decisions.label, stage FROM decisions "
                "JOIN impressions ON impressions.number = impression "
                "WHERE decisions.number > ? ORDER BY decisions.number LIMIT ?",
                [number, most],
            ).fetchall()

    def seconds_until_due(self, number: int) -> float | None:
        """Return how long until the row of that number can be learned, or None if none is to come."""
        with self._lock, contextlib.suppress(sqlite3.Error):
            query = "SELECT closed_at FROM decisions WHERE number = ?"
            stages = zip(self.totals.closed, self._ends, strict=True)
            (due,) = self._db.execute(query, [number]).fetchone() or [
                min(self._closing_time(last + 1, end) for last, end in stages)
            ]
            return None if due == math.inf else due - self.totals.clock
        return None

    def trim(self, number: int) -> None:
        """Delete the decisions up to `number` and the impressions that are done, some in each call."""
        if number > self.totals.trimmed:
            with self.transaction() as totals:
                execute = self._db.execute
                totals.trimmed = min(number, totals.trimmed + 2 * _MOST_AT_ONCE)
                execute("DELETE FROM decisions WHERE number <= ?", [totals.trimmed])
                first = execute("SELECT floor FROM decisions ORDER BY number LIMIT 1").fetchone()
                execute("DELETE FROM impressions WHERE number <= ?", first or totals.closed[-1:])

    def close(self) -> None:
        with self._lock:
            self._db.close()
