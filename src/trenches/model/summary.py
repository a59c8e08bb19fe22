"""The outcome of learning or evaluating, for programs and for people."""

import dataclasses
import textwrap
from typing import Any

from trenches.features.schema import Schema
from trenches.metrics.losses import Metrics, ratio
from trenches.output.terminal import aligned, counted, figure, printable, size


@dataclasses.dataclass(frozen=True)
class VariantSummary(Metrics):
    nonzero: int


@dataclasses.dataclass(frozen=True)
class Summary:
    """Its fields are those of `--json`. After learning, the metrics are progressive."""

    rows: int
    skipped_rows: int
    dropped_rows: int
    """How many of the rows subsampling dropped."""
    click_rate: float | None
    baseline_log_loss: float | None
    """The LogLoss of always predicting the mean."""
    features: int
    table_bytes: int
    variants: dict[str, VariantSummary]
    best: str
    """The variant with the least progressive LogLoss over the model's life."""
    columns: dict[str, str]
    """How each column was taken."""
    warnings: list[str]
    notes: list[str]
    seconds: float
    interrupted: bool = False

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        return "\n\n".join(
            filter(None, [columns_text(self.columns), self._sizes(), self._losses()])
        )

    def _sizes(self) -> str:
        rows = counted(self.rows, "row")
        if self.click_rate is not None:
            rows += f", {self.click_rate:.2%} clicked"
        if self.skipped_rows:
            rows += f", {self.skipped_rows:,} more skipped"
        if self.dropped_rows:
            rows += f", {self.dropped_rows:,} dropped by subsampling"
        table = f"{counted(self.features, 'feature')} in {size(self.table_bytes)}"
        return f"{rows}, in {self.seconds:.1f} s\n{table}"

    def _losses(self) -> str:
        if not self.rows:
            return ""
        first, control = next(iter(self.variants.items()))
        table = [["", "LogLoss", "Change", "AucLoss", "SquaredError", "Click ratio", "Non-zero"]]
        for name, each in sorted(self.variants.items(), key=lambda named: named[1].log_loss or 0):
            change = ratio(each.log_loss or 0, control.log_loss or 0)
            against = "control" if name == first else figure(change and change - 1, "+.2%")
            losses = map(figure, (each.auc_loss, each.squared_error))
            sizes = figure(each.click_ratio, ".3f"), f"{each.nonzero:,}"
            table.append([name, figure(each.log_loss), against, *losses, *sizes])
        table.append(["always the mean", figure(self.baseline_log_loss), *[""] * 5])
        if len(self.variants) == 1:
            table = [row[:2] + row[3:] for row in table]
        return aligned(table, right=range(1, 7))


def how_taken(schema: Schema | None) -> dict[str, str]:
    if schema is None:
        return {}
    taken = dict.fromkeys(schema.ignored, "ignored")
    crossed = {place for cross in schema.crosses for place in cross}
    for place, column in enumerate(schema.columns):
        kind = column.kind or "empty so far"
        unused = f"{kind}, only crossed" if place in crossed else "ignored"
        taken[column.title] = kind if column.is_feature else unused
    roles = {role: getattr(schema, role) for role in ("label", "weight", "time", "query")}
    named = {name: role for role, name in roles.items() if name}
    crosses = schema.signal_names[len(schema.signal_names) - len(schema.crosses) :]
    return named | taken | named | dict.fromkeys(crosses, "cross")


def columns_text(taken: dict[str, str], most: int = 200) -> str:
    groups: dict[str, list[str]] = {}
    for name, how in taken.items():
        groups.setdefault(how, []).append(printable(name))
    rows = []
    for how, names in groups.items():
        more = f" and {len(names) - most:,} more" if len(names) > most else ""
        lines = textwrap.wrap(", ".join(names[:most]) + more, 66, break_on_hyphens=False)
        rows += [[how if number == 0 else "", line] for number, line in enumerate(lines)]
    return aligned(rows)
