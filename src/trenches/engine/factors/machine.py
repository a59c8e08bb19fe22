"""The family of factorisation machines."""

import functools

import numpy as np

from trenches.engine.factors import pairs, scoring
from trenches.engine.factors.vectors import Assigned, Vectors
from trenches.engine.family import Family, Seen, TrainingBatch
from trenches.engine.linear.linear import FixedWeights, Linear
from trenches.engine.vocabulary.table import Found
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import Schema
from trenches.features.schema.signals import field_seeds


class FactorMachine(Family):
    def __init__(self, linear: Linear | FixedWeights, number: int) -> None:
        """Its `number` in the table tells its columns from the others'."""
        self.linear, self.settings = linear, linear.settings
        self.column = f"vector.{number}" if number else "vector"
        self.layouts = [*linear.layouts, [(self.column, "<i4")]]
        self.vectors: Vectors | None = Vectors(self.settings, self.settings.factor_min_count)
        """None while it learns its linear part alone."""
        self._seeds: tuple[Schema | None, np.ndarray] = None, np.empty(0, np.uint64)

    def seeds(self, schema: Schema) -> np.ndarray:
        """Return the seed of each signal that is a field, and 0 for any other."""
        known = self._seeds
        if known[0] is not schema:
            self._seeds = known = schema, field_seeds(schema, self.settings)
        return known[1]

    def _fields_of_signals(self, vectors: Vectors, schema: Schema) -> np.ndarray:
        numbers = {seed: number for number, seed in enumerate(vectors.fields)}
        of_signals = [numbers.get(seed, -1) for seed in self.seeds(schema).tolist()]
        return np.array(of_signals, np.int32)

    def learn(self, found: Found, batch: TrainingBatch, log_odds: np.ndarray) -> np.ndarray:
        assert isinstance(self.linear, Linear)
        vectors = self.vectors
        if vectors is None:
            return self.linear.learn(found, batch, log_odds)
        if new := new_fields(batch, self.seeds(batch.schema), vectors.fields, found.ids):
            vectors.add_fields(new)
        given = self._assigned(found, batch.features, batch.schema, batch.weights)
        run = functools.partial(pairs.learn_rows, given.pairs)
        return np.append(given.gained, self.linear.bags[0].learn(found, batch, log_odds, run=run))

    def _assigned(
        self, found: Found, features: FeatureRows, schema: Schema, weights: np.ndarray
    ) -> Assigned:
        assert self.vectors is not None
        fields = self._fields_of_signals(self.vectors, schema)
        marks = found.table.column(self.column)
        return self.vectors.assign(marks, found.ids, features, fields, weights)

    def _pairs(self, found: Found, features: FeatureRows, schema: Schema) -> pairs.Pairs:
        """Find the vectors of rows that are only scored. Without a weight, a row gives out none."""
        return self._assigned(found, features, schema, np.zeros(features.rows)).pairs

    def _indices(self, found: Found) -> np.ndarray:
        marks = found.read(self.column)
        return np.maximum(marks, 0) if self.vectors else np.zeros_like(marks)

    def score(self, rows: Seen, context: Seen | None, schema: Schema, log_odds: np.ndarray) -> None:
        self.score_pairs(rows, context, schema, log_odds)
        self.linear.score(rows, context, schema, log_odds)

    def score_pairs(
        self, rows: Seen, context: Seen | None, schema: Schema, log_odds: np.ndarray
    ) -> None:
        if not self.vectors:
            return
        own = self._pairs(rows.found, rows.features, schema)
        given = np.zeros(own.s.shape)
        if context:
            shared, share = self._pairs(context.found, context.features, schema), np.zeros(1)
            fields = scoring.add_shares(shared, given, context.features, share)
            given = scoring.given_by(shared, fields)
            log_odds += share
        scoring.add_shares(own, given, rows.features, log_odds)

    def add_swapped_pairs(self, rows: Seen, donors: Seen, schema: Schema, out: np.ndarray) -> None:
        """Add, by row and signal, how the pairs' share changes when a signal comes from the donor."""
        if not self.vectors:
            return
        own, other = (self._pairs(each.found, each.features, schema) for each in (rows, donors))
        changes, fields = (
            np.zeros((len(out), len(own.s))),
            self._fields_of_signals(self.vectors, schema),
        )
        every_field = np.arange(len(own.s), dtype=np.uint32)
        scoring.add_swaps(own, rows.features, other, donors.features, every_field, changes)
        out[:, np.flatnonzero(fields >= 0)] += changes[:, fields[fields >= 0]]

    def add_pair_terms(
        self,
        found: Found,
        features: FeatureRows,
        schema: Schema,
        places: np.ndarray,
        scale: float,
        out: np.ndarray,
    ) -> None:
        """Add the terms of some pairs of places among the rows' features, times `scale`."""
        if self.vectors:
            own = self._pairs(found, features, schema)
            scoring.add_terms(own, features.values, places, scale, out)

    def weights(self, found: Found) -> np.ndarray:
        return self.linear.weights(found)

    def roots(self, found: Found) -> np.ndarray:
        return self.linear.roots(found)

    def serving_columns(self, found: Found) -> list[np.ndarray]:
        return [self.weights(found), self._indices(found)]


def new_fields(
    batch: TrainingBatch, seeds: np.ndarray, known: list[int], ids: np.ndarray | None = None
) -> list[int]:
    """Return the seeds of the fields that are not `known`, in the order that the rows bring them.

    With `ids`, only the features that are in the table count.
    """
    features, unknown = batch.features, set(seeds.tolist()) - {0, *known}
    if not unknown:
        return []
    is_new = np.isin(seeds, np.array(list(unknown), np.uint64))[features.signals]
    is_new &= np.repeat(batch.weights > 0, np.diff(features.offsets)) & (ids is None or ids != 0)
    signals, firsts = np.unique(features.signals[is_new], return_index=True)
    return seeds[signals[np.argsort(firsts)]].tolist()
