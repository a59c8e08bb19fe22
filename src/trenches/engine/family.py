"""What a kind of model must do. It sees features by their ids, and never the input."""

import abc
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trenches.engine.vocabulary.table import Found, Layout
from trenches.engine.vocabulary.vocabulary import Lookup
from trenches.features.cells.rows import ABSENT, FeatureRows
from trenches.features.schema.schema import Schema
from trenches.settings import Settings

_BY_ROW = "labels", "weights", "times", "impression_weights", "ages", "is_repeat", "clock"


class TrainingBatch(NamedTuple):
    """Rows to learn from. A feature that is not admitted, or whose value is 0, is not learned."""

    features: FeatureRows
    schema: Schema
    labels: np.ndarray
    weights: np.ndarray
    tags: Callable[[np.ndarray], np.ndarray]
    """Returns the tags of the features at some places, which say what column or cross each is of."""
    times: np.ndarray = ABSENT
    impression_weights: np.ndarray = ABSENT
    """For rows of counts, the weight of each impression. The label is then their click rate."""
    ages: np.ndarray = ABSENT
    """For rows of counts, how many rows the clock is past each. The clock then stands still.

    Once the batch has its `clock`, there is a row of ages for each of its two readings.
    """
    is_repeat: np.ndarray = ABSENT
    """For rows of counts, whether some of a row's impressions were learned in an earlier round."""
    clock: np.ndarray = ABSENT
    """By reading and row, where a variant forgets."""
    rows_before: int = 0
    """How many rows the model has learned. One of weight 0 is not learned."""
    lookup: Lookup | None = None
    """The features' ids in the table of exact keys, if another thread has found them ahead of time."""
    n_before: np.ndarray = ABSENT
    """For each feature, like the rest: the n that the shared counts gave before its row."""
    n_after: np.ndarray = ABSENT
    sightings: np.ndarray = ABSENT
    noise: np.ndarray = ABSENT
    """Uniform on [0, 1), to round with."""

    def take(self, rows: np.ndarray) -> tuple["TrainingBatch", np.ndarray]:
        """Return some rows, and the place that each of their features has here."""
        features, places = self.features.take(rows)
        return self._with(rows, features, lambda own: self.tags(places[own]), None), places

    def part(self, start: int, stop: int) -> "TrainingBatch":
        """Return a view of a range of the rows."""
        if not start and stop >= len(self.labels):
            return self
        features, first = self.features.part(start, stop), int(self.features.offsets[start])
        lookup = self.lookup and self.lookup.part(first, first + len(features.keys))
        return self._with(slice(start, stop), features, lambda own: self.tags(first + own), lookup)

    def _with(
        self,
        rows: np.ndarray | slice,
        features: FeatureRows,
        tags: Callable[[np.ndarray], np.ndarray],
        lookup: Lookup | None,
    ) -> "TrainingBatch":
        by_row = {name: getattr(self, name) for name in _BY_ROW}
        taken = {name: each[..., rows] for name, each in by_row.items() if len(each)}
        return self._replace(features=features, tags=tags, lookup=lookup, **taken)

    @property
    def numbers(self) -> np.ndarray:
        """Each row's number in the model's life, from 1."""
        return self.rows_before + np.cumsum(self.weights > 0)


class Seen(NamedTuple):
    """Some rows as one variant sees them."""

    family: "Family"
    features: FeatureRows
    found: Found


class Family(abc.ABC):
    """One variant's model."""

    settings: Settings
    layouts: list[Layout]
    """Its arrays by id, whose numbers are saved under these names."""

    @abc.abstractmethod
    def learn(self, found: Found, batch: TrainingBatch, log_odds: np.ndarray) -> np.ndarray:
        """Add each row's prediction to `log_odds`, then learn from the row.

        Return the places where features gained a weight or a vector, for which they need a name.
        """

    @abc.abstractmethod
    def score(self, rows: Seen, context: Seen | None, schema: Schema, log_odds: np.ndarray) -> None:
        """Add each row's prediction to `log_odds`, as if it also held the one row of `context`."""

    @abc.abstractmethod
    def weights(self, found: Found) -> np.ndarray:
        """Return each key's weight. With the pairs, if it has any, they explain its predictions."""

    @abc.abstractmethod
    def roots(self, found: Found) -> np.ndarray:
        """Return each key's sqrt(n), from which its learning rate follows."""

    def serving_columns(self, found: Found) -> list[np.ndarray]:
        """Return the numbers that a serving model saves of each key. The first are the weights."""
        return [self.weights(found)]
