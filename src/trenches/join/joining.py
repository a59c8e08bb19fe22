"""The join from start to end. DuckDB does the two sorts, which need not fit in memory."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from trenches.errors import DataError, quoted
from trenches.join.columns import LABEL, Columns
from trenches.join.counts import Counts
from trenches.join.database import temporary_database
from trenches.join.logs import Log
from trenches.join.rules import DECISIONS, Labeller, Windows
from trenches.notices import Notices
from trenches.output.tables import check_table_path, table_writer
from trenches.stores.locations import Location

_EVENTS = pa.schema(
    {"id": pa.binary(), "tick": pa.int64(), "place": pa.int64(), "is_click": pa.bool_()}
)
_BY_ID = "SELECT id, tick, place, is_click FROM events ORDER BY id, tick, is_click, place"
_BY_TIME = """
    SELECT {slots}, (is_kept IS NOT NULL)::TINYINT AS {label}
    FROM impressions LEFT JOIN decisions USING (place)
    WHERE is_kept IS NOT false AND tick <= {last}
    ORDER BY tick, place
"""


def join(
    impressions: Log,
    clicks: Log,
    output: Location,
    windows: Windows,
    threads: int,
    notices: Notices,
    closed_only: bool = False,
) -> Counts:
    def warn_of_change(column: str) -> None:
        notices.warn(
            f"CSV changes values of {quoted(column)}: lists become text, and what a spreadsheet "
            "would run as a formula gets a leading '. A model of them would not know the real "
            "values, so write a .parquet file to train on."
        )

    check_table_path(output)
    impressions.check_headers()
    clicks.check_headers()
    columns = Columns()
    with temporary_database(threads) as database:
        database.store("impressions", _batches(impressions, columns), _EVENTS)
        if not impressions.rows:
            raise DataError(f"{impressions.name}: there are no rows in it.")
        database.store("clicks", _batches(clicks, None), _EVENTS)
        if not clicks.rows:
            notices.warn(f"{clicks.name}: there are no rows in it, so no impression is a click.")
        database.combine("events", ["impressions", "clicks"])
        end = max(impressions.last_tick, clicks.last_tick)
        labeller = Labeller(windows, end, closed_only)
        database.store("decisions", labeller.decisions(database.batches(_BY_ID)), DECISIONS)
        last = end - windows.wait if closed_only else end
        by_time = _BY_TIME.format(slots=", ".join(columns.slots), label=LABEL, last=int(last))
        skipped = impressions.skipped_rows + clicks.skipped_rows
        with table_writer(output, warn_of_change) as write:
            for batch in database.batches(by_time):
                write(columns.unpacked(batch))
            if not (counts := labeller.counts(skipped)).impressions:
                raise DataError("No impression's wait is over yet, so there is nothing to write.")
    if counts.open_windows and closed_only:
        notices.note(f"Left for a later run, as their wait is not over: {counts.open_windows:,}.")
    elif counts.open_windows:
        notices.warn(
            f"Impressions whose window reaches past the end of both logs: {counts.open_windows:,}. "
            "They are labelled 0, but their clicks may be still to come. --closed-only leaves "
            "them for a later run."
        )
    covers_more = (
        clicks.last_tick > impressions.last_tick + windows.wait
        or clicks.first_tick < impressions.first_tick - windows.wait
    )
    if clicks.rows and not counts.clicked:
        notices.warn("No click found its impression. Do the logs' ids and time zones agree?")
    elif counts.orphan_clicks > counts.clicked and not (closed_only and covers_more):
        notices.warn(
            f"Most clicks found no impression: {counts.orphan_clicks:,}. Do the logs' ids and "
            "periods agree, and do the impressions come first in the command?"
        )
    return counts


def _batches(log: Log, columns: Columns | None) -> Iterator[pa.RecordBatch]:
    """Yield a log's events. Impressions also carry their `columns`; for clicks that is None."""
    first = 0
    for block, ids, ticks in log.events(normalises_decimals=columns is not None):
        keys = {"id": ids, "tick": ticks, "place": np.arange(first, first + len(block))}
        keys["is_click"] = np.full(len(block), columns is None)
        yield pa.record_batch(keys | (columns.packed(block) if columns else {}))
        first += len(block)
