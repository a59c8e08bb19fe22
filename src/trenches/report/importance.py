"""What each column is worth, as a table and as a chart for the terminal."""

import dataclasses
from collections.abc import Sequence

import pyarrow as pa

from trenches.output.terminal import aligned
from trenches.report.wording import shortened, with_interval

_BAR_WIDTH = 30


@dataclasses.dataclass(frozen=True)
class Importance:
    """The change in LogLoss, in percent, when a column's values are shuffled among the rows."""

    column: str
    log_loss_change: float | None
    log_loss_change_low: float | None
    log_loss_change_high: float | None


def as_table(found: Sequence[Importance]) -> pa.Table:
    first, *numbers = (field.name for field in dataclasses.fields(Importance))
    schema = pa.schema({first: pa.string()} | dict.fromkeys(numbers, pa.float64()))
    return pa.Table.from_pylist(list(map(dataclasses.asdict, found)), schema)


def chart(found: Sequence[Importance]) -> str:
    largest = max([0.0, *(each.log_loss_change or 0 for each in found)])
    rows = [["Column", "LogLoss when shuffled (95%)", ""]]
    for each in found:
        low, high = each.log_loss_change_low, each.log_loss_change_high
        if low is None or high is None:
            bar = "too few clicks"
        elif low > 0:
            bar = "#" * max(1, round(_BAR_WIDTH * (each.log_loss_change or 0) / largest))
        else:
            bar = "does harm" if high < 0 else "within noise"
        rows.append([shortened(each.column), with_interval(each, "log_loss"), bar])
    return aligned(rows)
