"""Everything that a run measures: overall, by slice, over time, and between variants."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from trenches.background import BackgroundWorker
from trenches.features.batch import Batch
from trenches.features.cells.rows import ABSENT
from trenches.features.slices import Slices
from trenches.keys.feature_keys import MISSING
from trenches.metrics.auc_errors import AucErrors
from trenches.metrics.figures import ALL, AUC_LOSS, METRICS, OVERALL, Figures
from trenches.metrics.group_ranking import GroupFigures, GroupRanking
from trenches.metrics.logarithms import as_floats, log_losses, logit
from trenches.metrics.losses import Losses
from trenches.metrics.paired_errors import PairedErrors
from trenches.metrics.slice_sums import ScoredRows
from trenches.metrics.slicing import Slicing
from trenches.metrics.timeline import Timeline

_ROWS_FOR_THREAD = 4096


class Outcomes(NamedTuple):
    """The labels, weights, slices and query keys of some rows.

    A row of counts has two outcomes: its clicks, and its other impressions.
    """

    labels: np.ndarray
    weights: np.ndarray
    slices: Mapping[str, Slices]
    queries: np.ndarray | None = None
    impressions: np.ndarray = ABSENT
    """For counts, how many each outcome stands for."""
    rows: np.ndarray | None = None
    """For counts, the row of each outcome."""
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, batch: Batch, is_compared: bool, negative_rate: float) -> "Outcomes":
        assert batch.targets is not None
        queries = batch.queries() if batch.queries and is_compared else None
        labels, weights, impressions = (
            batch.targets.labels, batch.targets.weights, batch.targets.impressions
        )  # fmt: skip
        found = cls(labels, weights, batch.slices, queries, groups=batch.groups)
        if impressions is not None:
            counts = np.stack([labels, impressions - labels], axis=1)
            rows, is_other = np.nonzero(counts)
            found, own = found.select(rows), counts[rows, is_other]
            found = found._replace(
                labels=1.0 - is_other, weights=found.weights * own, impressions=own, rows=rows
            )
        return found.in_full_log(negative_rate)

    def in_full_log(self, negative_rate: float) -> "Outcomes":
        """Return them with weights that undo the thinning of unclicked rows."""
        if negative_rate == 1:
            return self
        return self._replace(
            weights=np.where(self.labels, self.weights, self.weights / negative_rate)
        )

    def matched(self, of_rows: np.ndarray) -> np.ndarray:
        """Return something of each row, such as its predictions, for each outcome."""
        return of_rows if self.rows is None else of_rows[..., self.rows]

    def select(self, chosen: np.ndarray) -> "Outcomes":
        slices = {name: each.select(chosen) for name, each in self.slices.items()}
        queries = None if self.queries is None else self.queries[chosen]
        impressions = self.impressions[chosen] if len(self.impressions) else ABSENT
        groups = None if self.groups is None else self.groups[chosen]
        labels, weights = self.labels[chosen], self.weights[chosen]
        return Outcomes(labels, weights, slices, queries, impressions, groups=groups)


@dataclasses.dataclass(frozen=True)
class Scores:
    """What a finished run measured."""

    slicings: list[Figures]
    """The first has all rows as one slice."""
    timeline: tuple[np.ndarray, np.ndarray]
    reliability: list[np.ndarray]
    calibration: list[list[np.ndarray]] = dataclasses.field(default_factory=list)
    """If a layer was checked: for each variant, its reliability before and after."""
    groups: GroupFigures | None = None


class Scoreboard:
    def __init__(self, variants: int) -> None:
        self._losses = [Losses() for _ in range(variants)]
        self._timeline, self._pairs = Timeline(variants), PairedErrors(variants)
        self._aucs = AucErrors(variants, self._pairs.controls)
        self.groups: GroupRanking | None = None
        self._slicings: dict[str, Slicing] = {}
        self._last_query, self._queries = MISSING, 0
        self._background = BackgroundWorker()
        self.has_counts = False

    @property
    def losses(self) -> list[Losses]:
        """Each variant's overall sums. Reading this waits for the rows added so far."""
        self._background.finish()
        return self._losses

    def add(
        self,
        predicted: np.ndarray,
        outcomes: Outcomes,
        threads: int = 1,
        at_top: np.ndarray | None = None,
    ) -> np.ndarray:
        """Add rows, and return each variant's LogLoss on each. Groups are ranked by `at_top`, if given.

        With several threads the rows are added in the background, so do not change the arrays.
        """
        losses = log_losses(predicted, outcomes.labels)
        self.has_counts |= bool(len(outcomes.impressions))
        if rows := len(outcomes.labels):
            in_background = threads > 1 and rows >= _ROWS_FOR_THREAD
            self._background.run(in_background, self._add, predicted, losses, outcomes, at_top)
        return losses

    def _add(
        self,
        predicted: np.ndarray,
        losses: np.ndarray,
        outcomes: Outcomes,
        at_top: np.ndarray | None,
    ) -> None:
        predicted, labels, weights = map(as_floats, (predicted, outcomes.labels, outcomes.weights))
        counts, queries = outcomes.impressions, None
        draws = counts if outcomes.queries is None else ABSENT
        rows = ScoredRows(predicted, losses, logit(predicted), labels, weights, counts, draws)
        for v, own in enumerate(self._losses):
            own.add(predicted[v], labels, weights, losses[v], rows.log_odds[v], counts)
        self._timeline.add(losses, weights)
        if outcomes.groups is not None:
            self.groups = self.groups or GroupRanking(len(predicted))
            ranked = predicted if at_top is None else as_floats(at_top)
            self.groups.add(outcomes.groups, ranked, labels, weights, counts)
        if len(predicted) > 1:
            self._aucs.add(np.zeros(len(labels), np.int32), rows)
            queries = self._number_queries(outcomes.queries, len(labels))
            if outcomes.queries is None:
                self._pairs.add_unsliced(rows)
            else:
                self._pairs.add(np.zeros(len(labels), np.int32), rows, queries)
        for name, slices in outcomes.slices.items():
            if name not in self._slicings:
                self._slicings[name] = Slicing(name, len(predicted), slices.column is None)
            self._slicings[name].add(slices, rows, queries)

    def _number_queries(self, keys: np.ndarray | None, rows: int) -> np.ndarray:
        """Return each row's query number. A query is a run of rows with one key, or a keyless row."""
        numbers = np.arange(self._queries + 1, self._queries + 1 + rows)
        if keys is not None:
            starts = (keys != np.append(self._last_query, keys[:-1])) | (keys == MISSING)
            self._last_query, numbers = keys[-1], self._queries + starts.cumsum()
        self._queries = int(numbers[-1])
        return numbers

    def finish(self) -> Scores:
        self._background.finish()
        return Scores(
            [self._overall(), *(each.finish() for each in self._slicings.values())],
            self._timeline.points(),
            [each.ranking.reliability() for each in self.losses],
            groups=self.groups.finish() if self.groups else None,
        )

    def _overall(self) -> Figures:
        first, metrics = self.losses[0], [each.metrics() for each in self.losses]
        counts = np.array([[first.rows], [first.clicked_rows], [first.weight], [first.clicks]])
        totals = np.array([[[each.log_loss, each.squared_error]] for each in self.losses]).T
        values = np.array([[[getattr(each, name) for each in metrics]] for name in METRICS], float)
        slot = np.zeros(1, np.int64)
        return Figures(
            OVERALL,
            [ALL],
            counts,
            values,
            *self._pairs.errors(slot, totals, counts[0], counts[1]),
            np.ones(1, bool),
            auc_errors=self._aucs.errors(slot, values[AUC_LOSS], counts[0], counts[1]),
        )
