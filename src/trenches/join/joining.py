"""The join from start to end. DuckDB does the two sorts, which need not fit in memory."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from trenches.checks.stopping import Guard
from trenches.errors import DataError
from trenches.join.columns import LABEL, Columns
from trenches.join.counts import Counts
from trenches.join.coverage import Coverage, coverage, time_of
from trenches.join.database import temporary_database
from trenches.join.logs import Log
from trenches.join.rules import DECISIONS, NEVER, Labeller, Windows
from trenches.notices import Notices
from trenches.output.results import check_log_path, log_writer
from trenches.stores.locations import Location

_EVENTS = pa.schema(
    {"id": pa.binary(), "tick": pa.int64(), "place": pa.int64(), "is_click": pa.bool_()}
)
_BY_ID = "SELECT id, tick, place, is_click FROM events ORDER BY id, tick, is_click, place"
_BY_TIME = """
    SELECT {slots}, coalesce(delay <= {wait}, false)::TINYINT AS {label}
    FROM impressions LEFT JOIN decisions USING (place)
    WHERE is_kept IS NOT false AND tick BETWEEN {first} AND {last}
    ORDER BY tick, place
"""
_UNTIL = "If it is complete up to a later time, give that as --until TIME."


def join(
    impressions: Log,
    clicks: Log,
    output: Location,
    windows: Windows,
    threads: int,
    guard: Guard,
    closed_only: bool = True,
    until: int | None = None,
) -> Counts:
    """Write the labelled impressions. The click log is complete `until` that tick, or its last."""
    check_log_path(output, LABEL)
    impressions.check_headers()
    clicks.check_headers()
    columns = Columns()
    with temporary_database(threads) as database:
        database.store("impressions", _batches(impressions, columns), _EVENTS)
        if not impressions.rows:
            raise DataError(f"{impressions.name}: there are no rows in it.")
        database.store("clicks", _batches(clicks, None), _EVENTS)
        database.combine("events", ["impressions", "clicks"])
        labeller = Labeller(windows)
        database.store("decisions", labeller.decisions(database.batches(_BY_ID)), DECISIONS)
        if until is None:
            until = clicks.last_tick if clicks.rows else impressions.last_tick
        found = coverage(database, impressions, clicks, windows.wait, until, guard)
        if closed_only and not found.covered.impressions.any():
            raise DataError(
                f"No impression's wait is over at {time_of(until)}, where the click log ends, so "
                f"there is nothing to write. {_UNTIL} To write open windows too, give --no-closed-only."
            )
        first, last = (found.first, found.last) if closed_only else (NEVER, -NEVER)
        by_time = _BY_TIME.format(
            slots=", ".join(columns.slots), label=LABEL, wait=windows.wait, first=first, last=last
        )
        with log_writer(output) as write:
            for batch in database.batches(by_time):
                write(columns.unpacked(batch))
    return Counts(
        **_count_windows(found, until, closed_only, guard.notices),
        **labeller.counts(),
        skipped_rows=impressions.skipped_rows + clicks.skipped_rows,
    )


def _count_windows(
    found: Coverage, until: int, closed_only: bool, notices: Notices
) -> dict[str, int]:
    """Count the rows written, and say what became of those that the click log does not cover."""
    rows, clicked = int(found.covered.impressions.sum()), int(found.covered.clicked.sum())
    before, after = int(found.before.impressions.sum()), int(found.after.impressions.sum())
    open_windows = before + after
    if closed_only and before:
        notices.note(
            f"Left out, as the click log starts only at {time_of(found.first)}: {before:,}."
        )
    if closed_only and after:
        notices.note(
            f"Left for a later run, as their wait is not over at {time_of(until)}, where the click "
            f"log ends: {after:,}. {_UNTIL}"
        )
    if not closed_only:
        clicked_while_open = int(found.before.clicked.sum() + found.after.clicked.sum())
        rows, clicked = rows + open_windows, clicked + clicked_while_open
        open_windows -= clicked_while_open
        if open_windows:
            notices.warn(
                f"Labelled 0, though the click log does not cover their wait: {open_windows:,}."
            )
    return {"impressions": rows, "clicked": clicked, "open_windows": open_windows}


def _batches(log: Log, columns: Columns | None) -> Iterator[pa.RecordBatch]:
    """Yield a log's events. Impressions also carry their `columns`; for clicks that is None."""
    first = 0
    for block, ids, ticks in log.events(normalises_decimals=columns is not None):
        keys = {"id": ids, "tick": ticks, "place": np.arange(first, first + len(block))}
        keys["is_click"] = np.full(len(block), columns is None)
        yield pa.record_batch(keys | (columns.packed(block) if columns else {}))
        first += len(block)
