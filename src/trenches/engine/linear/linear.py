"""The linear family: a row's log-odds are the sum of its features' weights times their values."""

import numpy as np

from trenches.engine.ablations.dropping import bag_values, dropout_values
from trenches.engine.family import Family, Seen, TrainingBatch
from trenches.engine.linear import holding
from trenches.engine.linear.coefficients import Coefficients
from trenches.engine.vocabulary.compact_roots import CompactRoots
from trenches.engine.vocabulary.table import Found
from trenches.errors import ModelFileError
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import Schema
from trenches.jit.lanes import WIDTH
from trenches.keys.feature_keys import INTERCEPT
from trenches.settings import Settings


class _LinearScores(Family):
    def score(self, rows: Seen, context: Seen | None, schema: Schema, log_odds: np.ndarray) -> None:
        if context:
            share = np.zeros(1)
            self.score(context, None, schema, share)
            log_odds += share
        self._add_products(rows.found, rows.features, log_odds)

    def _add_products(self, found: Found, features: FeatureRows, log_odds: np.ndarray) -> None:
        holding.add_terms(features.offsets, self.weights(found), features.values, log_odds)


class Linear(_LinearScores):
    def __init__(self, settings: Settings, first: int) -> None:
        """`first` is the number of its first coefficient among those of the table."""
        self.settings = settings
        self.bags = [Coefficients(settings, first + bag) for bag in range(settings.bags)]
        self.layouts = [bag.layout for bag in self.bags]

    def learn(self, found: Found, batch: TrainingBatch, log_odds: np.ndarray) -> np.ndarray:
        if len(self.bags) == 1 and not self.settings.dropout:
            return self.bags[0].learn(found, batch, log_odds)
        of_bags, gained = np.tile(log_odds, (len(self.bags), 1)), []
        for number, (bag, out) in enumerate(zip(self.bags, of_bags, strict=True)):
            features = bag_values(batch.features, self.settings, number)
            features, shown = dropout_values(features, self.settings, batch.numbers)
            gained.append(bag.learn(found, batch._replace(features=features), out, shown))
        log_odds[:] = of_bags.mean(axis=0)
        return np.concatenate(gained)

    def _add_products(self, found: Found, features: FeatureRows, log_odds: np.ndarray) -> None:
        is_alone = len(self.bags) == 1 and not self.settings.dropout
        (self.bags[0].score if is_alone else super()._add_products)(found, features, log_odds)

    def weights(self, found: Found) -> np.ndarray:
        weights = self.bags[0].read(found)[0]
        if others := self.bags[1:]:
            weights = (weights + sum(bag.read(found)[0] for bag in others)) / len(self.bags)
        if dropout := self.settings.dropout:
            weights *= np.where(found.keys == INTERCEPT, 1, 1 - dropout)
        return weights

    def roots(self, found: Found) -> np.ndarray:
        # The bags that lack a feature have its n at 0.
        return np.fmax.reduce([bag.read(found)[1] for bag in self.bags])


class FixedWeights(_LinearScores):
    """The non-zero weights of one variant, as a serving model holds them."""

    def __init__(self, settings: Settings, number: int) -> None:
        self._column = f"weight.{number}" if number else "weight"
        self.settings, self.layouts = settings, [[(self._column, "<f8")]]
        self.compact_roots: CompactRoots | None = None

    def learn(self, found: Found, batch: TrainingBatch, log_odds: np.ndarray) -> np.ndarray:
        raise ModelFileError("A serving model holds only weights, so it cannot learn.")

    def _add_products(self, found: Found, features: FeatureRows, log_odds: np.ndarray) -> None:
        weights, places = (
            found.table.records(self._column).view(float)[:, 0],
            np.empty(WIDTH, np.uint32),
        )
        holding.add_products(
            weights, places, features.offsets, found.ids, features.values, log_odds
        )

    def weights(self, found: Found) -> np.ndarray:
        return found.read(self._column)

    def roots(self, found: Found) -> np.ndarray:
        assert self.compact_roots is not None
        return self.compact_roots.of(found.keys)
