"""The join from start to end. DuckDB does the two sorts, which need not fit in memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.checks.stopping import Guard
from trenches.errors import DataError
from trenches.join.columns import Columns
from trenches.join.counts import Counts
from trenches.join.coverage import Coverage, coverage, time_of
from trenches.join.database import temporary_database
from trenches.join.logs import Log
from trenches.join.output import Output
from trenches.join.rules import DECISIONS, NEVER, Labeller, Windows
from trenches.notices import Notices
from trenches.output.results import check_log_path, log_writer
from trenches.stores.locations import Location

_EVENTS = pa.schema(
    {"id": pa.binary(), "tick": pa.int64(), "place": pa.int64(), "is_click": pa.bool_()}
)
_BY_ID = "SELECT id, tick, place, is_click FROM events ORDER BY id, tick, is_click, place"


class _End(NamedTuple):
    """The time by which a wait must be over, and how to move it."""

    tick: int
    reason: str = "where the click log ends"
    advice: str = "If it is complete up to a later time, give that as --until TIME."

    @property
    def place(self) -> str:
        return f"{time_of(self.tick)}, {self.reason}"


def join(
    impressions: Log,
    clicks: Log,
    path: Location,
    output: Output,
    windows: Windows,
    threads: int,
    guard: Guard,
    closed_only: bool = True,
    until: int | None = None,
) -> Counts:
    """Write the labelled impressions. The logs are complete `until` that tick, or to their ends."""
    check_log_path(path, output.label)
    impressions.check_headers()
    clicks.check_headers()
    own, kept = Columns("own"), Columns("kept", clicks.keep)
    with temporary_database(threads) as database:
        database.store("impressions", _batches(impressions, own, output), _EVENTS)
        if not impressions.rows:
            raise DataError(f"{impressions.name}: there are no rows in it.")
        database.store("clicks", _batches(clicks, kept, None), _EVENTS)
        database.combine("events", ["impressions", "clicks"])
        labeller = Labeller(windows)
        database.store("decisions", labeller.decisions(database.batches(_BY_ID)), DECISIONS)
        end = _end(impressions, clicks, output, until)
        found = coverage(database, impressions, clicks, windows.wait, end.tick, guard)
        if closed_only and not found.covered.impressions.any():
            raise _too_short(end, output.is_staged)
        span = (found.first, end.tick) if closed_only else (NEVER, -2 * NEVER)
        rows = clicked = 0
        with log_writer(path) as write:
            for batch in output.batches(database, own, kept, *span):
                write(batch)
                rows += len(batch)
                clicked += int(np.count_nonzero(batch[output.label]))
    counts = _count_windows(found, end, closed_only, output.is_staged, guard.notices)
    return Counts(
        rows=rows,
        clicked=clicked,
        **counts,
        **labeller.counts(),
        skipped_rows=impressions.skipped_rows + clicks.skipped_rows,
    )


def _end(impressions: Log, clicks: Log, output: Output, until: int | None) -> _End:
    if until is not None:
        return _End(until)
    last = clicks.last_tick if clicks.rows else impressions.last_tick
    # Impressions still to come have stages that close from then on, and rows may only be appended.
    next_stage = impressions.last_tick + output.stage_ends[0]
    if output.is_staged and next_stage < last:
        advice = f"If it lacks no rows up to {time_of(last)}, give --until {time_of(last)}."
        return _End(next_stage, f"one stage after {impressions.name} ends", advice)
    return _End(last)


def _too_short(end: _End, is_staged: bool) -> DataError:
    if is_staged:
        return DataError(
            f"No impression's whole wait is over at {end.place}, and a model that lacks the last "
            f"stage would predict too few outcomes. {end.advice} Or give longer logs, or a shorter "
            "--wait and --stages."
        )
    return DataError(
        f"No impression's wait is over at {end.place}, so there is nothing to write. {end.advice} "
        "To write open windows too, give --no-closed-only."
    )


def _count_windows(
    found: Coverage, end: _End, closed_only: bool, is_staged: bool, notices: Notices
) -> dict[str, int]:
    """Count the impressions written whole, and say what became of the others."""
    rows = int(found.covered.impressions.sum())
    before, after = int(found.before.impressions.sum()), int(found.after.impressions.sum())
    open_windows = before + after
    if closed_only and before:
        notices.note(
            f"Left out, as the click log starts only at {time_of(found.first)}: {before:,}."
        )
    if closed_only and after:
        notices.note(
            f"Left {'in part ' * is_staged}for a later run, as their wait is not over at "
            f"{end.place}: {after:,}. {end.advice}"
        )
    if not closed_only:
        clicked_while_open = int(found.before.clicked.sum() + found.after.clicked.sum())
        rows += open_windows
        open_windows -= clicked_while_open
        if open_windows:
            notices.warn(
                f"Labelled 0, though the click log does not cover their wait: {open_windows:,}."
            )
    return {"impressions": rows, "open_windows": open_windows}


def _batches(log: Log, columns: Columns, output: Output | None) -> Iterator[pa.RecordBatch]:
    """Yield a log's events, with their `columns`. Only the impressions are given the `output`."""
    first = 0
    for block, ids, ticks in log.events(normalises_decimals=bool(output or log.keep)):
        if output:
            output.check_names(block.header.source, block.header.names)
        keys = {"id": ids, "tick": ticks, "place": np.arange(first, first + len(block))}
        keys["is_click"] = np.full(len(block), output is None)
        yield pa.record_batch(keys | columns.packed(block))
        first += len(block)
