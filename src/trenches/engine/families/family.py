"""What a kind of model must do. It sees a working set, and never the table or the input."""

import abc
from typing import NamedTuple

import numpy as np

from trenches.cells.coded_rows import ABSENT, CodedRows
from trenches.engine.table.table import Layout, WorkingSet
from trenches.schema.schema import Schema
from trenches.settings import Settings

_BY_ROW = "labels", "weights", "times", "impression_weights", "ages", "clock"


class TrainingBatch(NamedTuple):
    """Rows to learn from. A feature that is not admitted, or whose value is 0, is not learned."""

    features: CodedRows
    schema: Schema
    labels: np.ndarray
    weights: np.ndarray
    tags: np.ndarray
    """By code: the tag of the feature's column or cross."""
    times: np.ndarray = ABSENT
    impression_weights: np.ndarray = ABSENT
    """For rows of counts, the weight of each impression. The label is then their click rate."""
    ages: np.ndarray = ABSENT
    """For rows of counts, how many rows the clock is past each. The clock then stands still.

    Once the batch has its `clock`, they are by reading and row like that.
    """
    clock: np.ndarray = ABSENT
    """By reading and row, where a variant forgets."""
    rows_before: int = 0
    """How many rows the model has learned. One of weight 0 is not learned."""
    admitted: np.ndarray | None = None
    """The features' codes, with 0 where one is not in the table by its row. None if all are."""
    n_before: np.ndarray = ABSENT
    """By code: the n that the shared counts gave before the batch."""
    n_after: np.ndarray = ABSENT
    """For each feature of each row, like the rest: that n after the row."""
    sightings: np.ndarray = ABSENT
    noise: np.ndarray = ABSENT
    """Uniform on [0, 1), to round with."""

    def take(self, rows: np.ndarray) -> tuple["TrainingBatch", np.ndarray]:
        """Return some rows, and the code that each of their codes has here."""
        features, codes = self.features.take(rows)
        by_row = {name: getattr(self, name) for name in _BY_ROW}
        taken = {name: each[..., rows] for name, each in by_row.items() if len(each)}
        return self._replace(features=features, tags=self.tags[codes], **taken), codes

    def part(self, start: int, stop: int) -> tuple["TrainingBatch", np.ndarray]:
        """Return a range of the rows as `take` does, without a copy if that is all of them."""
        if not start and stop >= len(self.labels):
            return self, np.arange(len(self.tags), dtype=np.uint32)
        return self.take(np.arange(start, min(stop, len(self.labels))))

    @property
    def admitted_features(self) -> CodedRows:
        return (
            self.features if self.admitted is None else self.features._replace(codes=self.admitted)
        )

    @property
    def numbers(self) -> np.ndarray:
        """Each row's number in the model's life, from 1."""
        return self.rows_before + np.cumsum(self.weights > 0)


class Seen(NamedTuple):
    """Some rows as one variant sees them."""

    family: "Family"
    features: CodedRows
    working: WorkingSet


class Family(abc.ABC):
    """One variant's model."""

    settings: Settings
    layouts: list[Layout]
    """Its numbers in each feature's record, which are saved under these names."""

    @abc.abstractmethod
    def learn(self, working: WorkingSet, batch: TrainingBatch, log_odds: np.ndarray) -> np.ndarray:
        """Add each row's prediction to `log_odds`, then learn from the row.

        Return the codes of the features that have gained a weight or a vector, and so need a name.
        """

    @abc.abstractmethod
    def score(self, rows: Seen, context: Seen | None, schema: Schema, log_odds: np.ndarray) -> None:
        """Add each row's prediction to `log_odds`, as if it also held the one row of `context`."""

    @abc.abstractmethod
    def weights(self, working: WorkingSet) -> np.ndarray:
        """Return each key's weight. With the pairs, if it has any, they explain its predictions."""

    @abc.abstractmethod
    def roots(self, working: WorkingSet) -> np.ndarray:
        """Return each key's sqrt(n), from which its learning rate follows."""

    def serving_columns(self, working: WorkingSet) -> list[np.ndarray]:
        """Return the numbers that a serving model saves of each key. The first are the weights."""
        return [self.weights(working)]
