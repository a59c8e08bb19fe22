"""Everything that a run measures: overall, by slice, over time, and between variants."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from trenches.background import BackgroundWorker
from trenches.engine.variants import spread_over
from trenches.features.batch import Batch
from trenches.features.slices import Slices
from trenches.keys.feature_keys import MISSING
from trenches.metrics.figures import ALL, METRICS, OVERALL, Figures
from trenches.metrics.losses import Losses, logit
from trenches.metrics.slice_sums import SliceSums, terms_of
from trenches.metrics.slicing import SlicedRows, Slicing
from trenches.metrics.timeline import Timeline

_COST_IN_FEATURES = 16
_ROWS_FOR_THREAD = 4096


class Outcomes(NamedTuple):
    """What is known of some rows, besides their features."""

    labels: np.ndarray
    weights: np.ndarray
    slices: Mapping[str, Slices]
    queries: np.ndarray | None = None

    @classmethod
    def of(cls, batch: Batch, is_compared: bool, negative_rate: float) -> Self:
        assert batch.targets is not None
        queries = batch.queries() if batch.queries and is_compared else None
        return cls(
            batch.targets.labels, batch.targets.in_full_log(negative_rate), batch.slices, queries
        )

    def select(self, rows: np.ndarray) -> "Outcomes":
        slices = {name: each.select(rows) for name, each in self.slices.items()}
        queries = None if self.queries is None else self.queries[rows]
        return Outcomes(self.labels[rows], self.weights[rows], slices, queries)


@dataclasses.dataclass(frozen=True)
class Scores:
    """What a finished run measured."""

    slicings: list[Figures]
    """The first is the whole, as one slice."""
    timeline: tuple[np.ndarray, np.ndarray]
    reliability: list[np.ndarray]
    calibration: list[list[np.ndarray]] = dataclasses.field(default_factory=list)
    """If a layer was checked: for each variant, its reliability before and after."""


class Scoreboard:
    def __init__(self, variants: int) -> None:
        self.losses = [Losses() for _ in range(variants)]
        self._timeline, self._overall = Timeline(variants), SliceSums(variants)
        self._slicings: dict[str, Slicing] = {}
        self._last_query, self._queries = MISSING, 0
        self._background = BackgroundWorker()

    def add(self, predicted: np.ndarray, outcomes: Outcomes, threads: int = 1) -> np.ndarray:
        """Returns each variant's LogLoss on each row."""
        labels, weights, variants = outcomes.labels, outcomes.weights, len(self.losses)
        if not len(labels):
            return np.empty(predicted.shape)
        spread = spread_over(threads if variants > 1 else 1, _COST_IN_FEATURES * len(labels))
        losses = np.array(
            list(
                spread(lambda v: self.losses[v].add(predicted[v], labels, weights), range(variants))
            )
        )
        self._timeline.add(losses, weights)
        if variants > 1 or outcomes.slices:
            is_aside = threads > 1 and len(labels) >= _ROWS_FOR_THREAD
            self._background.run(is_aside, self._add_slices, predicted, losses, outcomes)
        return losses

    def _add_slices(self, predicted: np.ndarray, losses: np.ndarray, outcomes: Outcomes) -> None:
        labels, weights, variants = outcomes.labels, outcomes.weights, len(self.losses)
        terms, queries = terms_of(predicted, losses, labels, weights), None
        if variants > 1:
            queries = self._numbered(outcomes.queries, len(labels))
            self._overall.add(np.zeros(len(labels), np.int64), terms, queries)
        if outcomes.slices:
            log_odds = np.ascontiguousarray(logit(predicted).T)
            rows = SlicedRows(terms, queries, weights, weights * (2 * labels - 1), log_odds)
            for name, slices in outcomes.slices.items():
                if name not in self._slicings:
                    self._slicings[name] = Slicing(name, variants, is_hours=slices.column is None)
                self._slicings[name].add(slices, rows)

    def _numbered(self, keys: np.ndarray | None, rows: int) -> np.ndarray:
        """A query is a run of rows with one key. A row without one is a query of its own."""
        starts = np.ones(rows, bool)
        if keys is not None:
            starts = (keys != np.append(self._last_query, keys[:-1])) | (keys == MISSING)
            self._last_query = keys[-1]
        numbers = self._queries + starts.cumsum()
        self._queries = int(numbers[-1])
        return numbers

    def finish(self) -> Scores:
        self._background.finish()
        return Scores(
            [self._whole(), *(each.finish() for each in self._slicings.values())],
            self._timeline.points(),
            [each.ranking.reliability() for each in self.losses],
        )

    def _whole(self) -> Figures:
        first, metrics = self.losses[0], [each.metrics() for each in self.losses]
        errors, freedom = self._overall.errors(np.zeros(1, np.int64))
        return Figures(
            OVERALL,
            [ALL],
            np.array([[first.rows], [first.clicked_rows], [first.weight], [first.clicks]]),
            np.array([[[getattr(each, name) for each in metrics]] for name in METRICS], float),
            errors,
            freedom,
            np.ones(1, bool),
        )
