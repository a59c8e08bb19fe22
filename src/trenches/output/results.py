"""The two kinds of table that commands write: results to read, and logs to train on."""

import collections
import contextlib
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import pyarrow as pa

from trenches.errors import DataError, quoted
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.output import contents
from trenches.output.formats import table_format
from trenches.output.tables import Change, Write, table_writer
from trenches.output.terminal import counted
from trenches.stores.locations import Location

# The columns of predictions and explanations, of weights, of metrics and of importance.
_HEADER_OF_RESULTS = re.compile(
    r"(.*,)?probability(,uncertainty|,probability:.*)?"
    r"|name,weight,key|variant,slicing,slice,.*|column,log_loss_change,.*",
    re.DOTALL,
)


def check_replaces_only(path: Location, is_earlier: Callable[[list[str]], bool], what: str) -> None:
    """Refuse a name that no table can have, and any file but one with an earlier output's columns."""
    is_data = contents.check_content(path, what, contents.DATA)
    table_format(path)
    columns = contents.columns_of(path) if is_data else None
    if columns is not None and not is_earlier(columns):
        raise contents.refusal(path, contents.DATA, what)


def check_results_path(path: Location | None) -> None:
    def is_earlier(columns: list[str]) -> bool:
        return bool(_HEADER_OF_RESULTS.fullmatch(",".join(columns)))

    if path is not None and str(path) != "-":
        check_replaces_only(path, is_earlier, "a table of results")


def check_log_path(path: Location, label: str) -> None:
    """A labelled log may replace only a table with that label."""
    check_replaces_only(
        path, lambda columns: normal_name(label) in map(normal_name, columns), "a labelled log"
    )


@contextlib.contextmanager
def results_writer(path: Location | None, notices: Notices, threads: int = 1) -> Iterator[Write]:
    """Yield a function that writes a batch. A warning counts the values that CSV had to change."""
    check_results_path(path)
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    lock = threading.Lock()

    def count(change: Change) -> None:
        with lock:
            counts[change.column, change.how] += change.values

    with table_writer(path, count, threads) as write:
        yield write
    for (column, how), values in counts.items():
        notices.warn(
            f"CSV has changed {counted(values, 'value')} of {quoted(column)}: {how}. A .parquet "
            "file holds them exactly."
        )


def write_results(table: pa.Table, path: Location, notices: Notices) -> None:
    with results_writer(path, notices) as write:
        for batch in table.to_batches(2**16) or [pa.RecordBatch.from_pylist([], table.schema)]:
            write(batch)


def log_writer(path: Location) -> AbstractContextManager[Write]:
    """Yield a function that writes a batch of a log. It raises if CSV would change a value."""

    def refuse(change: Change) -> None:
        raise DataError(
            f"{path}: CSV would change values of {quoted(change.column)}: {change.how}. A model of "
            "them would not know the real values, so write Parquet: end the name in .parquet."
        )

    return table_writer(path, refuse)
