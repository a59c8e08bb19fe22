"""The outcome of learning or evaluating, for programs and for people."""

import dataclasses
import html
import os
import textwrap
from typing import Any

import pyarrow as pa

from trenches.features.schema.schema import Schema
from trenches.metrics.gate import TITLES
from trenches.metrics.group_ranking import GROUP_METRICS
from trenches.metrics.losses import Metrics
from trenches.metrics.scoreboard import Scores
from trenches.metrics.tidy import tidy_table
from trenches.metrics.verdict import Standing
from trenches.output.terminal import aligned, counted, figure, printable, size
from trenches.report import wording
from trenches.report.importance import Importance, chart
from trenches.report.model_facts import ModelFacts
from trenches.report.opening import opening
from trenches.settings.declared import BLEND
from trenches.stores.locations import Location, location

_METRIC_TITLES = ("LogLoss", "AucLoss", "SquaredError", "Click ratio")


@dataclasses.dataclass(frozen=True, kw_only=True)
class VariantSummary(Standing, Metrics):
    nonzero: int
    blend_weight: float | None = None
    """Its share of the blend's log-odds. None without a blend, and for the blend itself."""
    retired: bool = False
    """Whether `auto` has dropped it. From then on it is scored as the blend of the others."""
    group_auc_loss: float | None = None
    ndcg_loss: float | None = None


@dataclasses.dataclass(frozen=True)
class Validation:
    """The metrics on held-out rows after each pass."""

    rows: int
    baseline_log_loss: float | None
    variant: str
    """The variant by whose LogLoss the passes were judged."""
    passes: list[dict[str, Metrics]]
    """For each pass, each variant's metrics."""
    kept_pass: int
    """The model is as it was after this pass, counted from 1."""


@dataclasses.dataclass(frozen=True)
class Summary:
    """The metrics and sizes of a run. Its fields are those of `--json`."""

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
    """The first is the control."""
    best: str
    """The blend, or else the variant with the least progressive LogLoss over the model's life."""
    columns: dict[str, str]
    """How each column was taken."""
    slicings: dict[str, int]
    """The number of slices in each slicing."""
    inputs: list[str]
    warnings: list[str]
    notes: list[str]
    seconds: float
    _scores: Scores = dataclasses.field(repr=False, compare=False)
    is_progressive: bool = False
    """Whether each row was scored and then learned."""
    interrupted: bool = False
    cluster: dict[str, Any] | None = None
    """With workers: the time and memory of each process, and the bytes moved between them."""
    validation: Validation | None = None
    evicted_features: int = 0
    """How many `max_features` took out of the table during the run."""
    faded_features: int = 0
    """How many left it under `half_life`."""
    impressions: float | None = None
    """How many the rows stand for, if they are counts."""
    group: str | None = None
    groups: int | None = None
    """How many values the `group` column had."""
    importance: list[Importance] | None = None
    trees: int | None = None
    """How many correct the blend. None without `history`, or once `auto` has retired it."""
    _model: ModelFacts = dataclasses.field(default_factory=ModelFacts, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        fields = dataclasses.asdict(dataclasses.replace(self, _scores=None))  # type: ignore[arg-type]
        return {name: value for name, value in fields.items() if not name.startswith("_")}

    def metrics(self) -> pa.Table:
        """Return a row for each variant and slice, as `--metrics` writes them."""
        return tidy_table(self._scores, list(self.variants))

    def report(self, path: str | os.PathLike[str] | Location) -> None:
        """Write the HTML report, as `--report` does."""
        from trenches.report.page import write_report

        told = {"opening": self._opening(), "parts": self._parts()}
        write_report(self.to_dict() | told, self._scores, self._model, location(path))

    def __str__(self) -> str:
        return self.text()

    def text(self, parts: bool = False) -> str:
        """Return it as the commands print it. A blend's variants take one line, unless `parts`."""
        shown = self._shown(parts)
        tables = [aligned(table, right=range(1, len(table[0]))) for table in self._tables(shown)]
        sections = [_wrapped(self._opening()), columns_text(self.columns), self._sizes(), *tables]
        sections.append(_wrapped(self._verdict(shown)))
        sections.append(chart(self.importance) if self.importance else "")
        return "\n\n".join(filter(None, sections))

    def _shown(self, parts: bool) -> dict[str, VariantSummary]:
        return {
            name: each
            for name, each in self.variants.items()
            if each.blend_weight is None or len(self.variants) == 1 or (parts and not each.retired)
        }

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        tables = [
            f"<table><thead>{row(head, 'th')}</thead>{''.join(row(r, 'td') for r in body)}</table>"
            for head, *body in self._tables(self._shown(False))
        ]
        lines = [*self._sizes().splitlines(), *self._verdict(self._shown(False)), *self.warnings]
        return "".join([*map(_paragraph, self._opening()), *tables, *map(_paragraph, lines)])

    def _opening(self) -> list[str]:
        name = self._model.subject
        subject = wording.shortened(name) if len(self._shown(False)) > 1 else "The model"
        rows, clicks = self._scores.slicings[0].counts[:2, 0]
        own = self.variants[name]
        return opening(subject, own, self.baseline_log_loss, rows, clicks, self.importance)

    def _parts(self) -> list[str]:
        weights = {name: each.blend_weight for name, each in self.variants.items()}
        has_parts = len(weights) > 1 and any(weights.values())
        return [wording.parts_of_blend(weights, self.trees)] if has_parts else []

    def _sizes(self) -> str:
        rows = counted(self.rows, "row")
        if self.impressions is not None:
            rows += f" of {self.impressions:,.0f} impressions"
        if self.click_rate is not None:
            rows += f", {self.click_rate:.2%} clicked"
        if self.skipped_rows:
            rows += f", {self.skipped_rows:,} more skipped"
        if self.dropped_rows:
            rows += f", {self.dropped_rows:,} dropped by subsampling"
        lines = [f"{rows}, in {self.seconds:.1f} s"]
        lines.append(f"{counted(self.features, 'feature')} in {size(self.table_bytes)}")
        if self.evicted_features:
            lines[-1] += f", {self.evicted_features:,} evicted"
        if self.faded_features:
            lines[-1] += f", {self.faded_features:,} faded away"
        if groups := self._scores.groups:
            within = f"Ranked within {counted(groups.groups, 'group')} of {self.group}"
            lines.append(printable(f"{within}: {wording.usable_groups(groups)}"))
        if self.slicings:
            slicings = (f"{name} ({count:,})" for name, count in self.slicings.items())
            lines.append(printable(f"Sliced by {', '.join(slicings)}"))
        return "\n".join(lines)

    def _tables(self, shown: dict[str, VariantSummary]) -> list[list[list[str]]]:
        ranked = sorted(
            shown.items(), key=lambda named: (named[0] != BLEND, named[1].log_loss or 0)
        )
        losses = [["", *_METRIC_TITLES, "Non-zero"]]
        losses += [[name, *_metric_cells(each), f"{each.nonzero:,}"] for name, each in ranked]
        losses.append(["always the mean", figure(self.baseline_log_loss), *[""] * 4])
        if any(each.blend_weight is not None for _, each in ranked):
            weights = (_weight_cell(each.blend_weight) for _, each in ranked)
            for row, cell in zip(losses, ["Blend weight", *weights, ""], strict=True):
                row.append(cell)
        changes = [wording.change_table(dict(ranked))] if len(ranked) > 1 else []
        if self.groups is not None:
            own = ([name, figure(v.group_auc_loss), figure(v.ndcg_loss)] for name, v in ranked)
            groups = [["Within groups", *(TITLES[name] for name in GROUP_METRICS)], *own]
            changes += [groups, wording.group_change_table(dict(ranked))] if changes else [groups]
        held_out = [_validation_table(self.validation)] if self.validation else []
        return [losses, *changes, *held_out] if self.rows else held_out

    def _verdict(self, shown: dict[str, VariantSummary]) -> list[str]:
        if not self.rows:
            return []
        parts = self._parts()
        is_training_a_blend = bool(parts) and self.is_progressive
        return parts + (wording.verdict(shown, is_training_a_blend) if len(shown) > 1 else [])


def _wrapped(lines: list[str]) -> str:
    return "\n".join(textwrap.fill(printable(line), 100, subsequent_indent="  ") for line in lines)


def _paragraph(line: str) -> str:
    return f"<p>{html.escape(line)}</p>"


def _metric_cells(metrics: Metrics) -> list[str]:
    losses = map(figure, (metrics.log_loss, metrics.auc_loss, metrics.squared_error))
    return [*losses, figure(metrics.click_ratio, ".3f")]


def _weight_cell(weight: float | None) -> str:
    return "" if weight is None else f"{weight:.3f}"


def _validation_table(validation: Validation) -> list[list[str]]:
    title = counted(validation.rows, "held-out row")
    if len(validation.passes[0]) > 1:
        title += f", {validation.variant}"
    table = [[title, *_METRIC_TITLES]]
    for number, metrics in enumerate(validation.passes, 1):
        is_marked = number == validation.kept_pass and len(validation.passes) > 1
        name = f"pass {number}{' (kept)' if is_marked else ''}"
        table.append([name, *_metric_cells(metrics[validation.variant])])
    return [*table, ["always the mean", figure(validation.baseline_log_loss), *[""] * 3]]


def how_taken(schema: Schema | None) -> dict[str, str]:
    if schema is None:
        return {}
    taken = dict.fromkeys(schema.ignored, "ignored")
    crossed = {place for cross in schema.crosses for place in cross}
    for place, column in enumerate(schema.columns):
        kind = column.kind or "empty so far"
        unused = f"{kind}, only crossed" if place in crossed else "ignored"
        taken[column.title] = kind if column.is_feature else unused
    named = {name: role for role, name in schema.roles.items()}
    additive = (schema.position, "position"), (schema.stage, "stage")
    named |= {name: role for name, role in additive if name}
    crosses = schema.signal_names[len(schema.signal_names) - len(schema.crosses) :]
    crosses = [
        n
        for n, own in zip(crosses, schema.crosses, strict=True)
        if schema.stage_signal - 1 not in own
    ]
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
