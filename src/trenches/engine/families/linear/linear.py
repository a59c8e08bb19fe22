"""The linear family: a row's log-odds are the sum of its features' weights times their values."""

import numpy as np

from trenches.engine.ablations.dropping import bag_values, dropout_values
from trenches.engine.families.family import Family, Seen, TrainingBatch
from trenches.engine.families.linear import loop
from trenches.engine.families.linear.coefficients import Coefficients
from trenches.engine.table.compact_roots import CompactRoots
from trenches.engine.table.table import WorkingSet
from trenches.errors import ModelFileError
from trenches.keys.feature_keys import INTERCEPT
from trenches.schema.schema import Schema
from trenches.settings import Settings


class _LinearScores(Family):
    def score(self, rows: Seen, context: Seen | None, schema: Schema, log_odds: np.ndarray) -> None:
        if context:
            self.score(context, None, schema, share := np.zeros(1))
            log_odds += share
        loop.add_products(rows.features, self.weights(rows.working), log_odds)


class Linear(_LinearScores):
    def __init__(self, settings: Settings, first: int) -> None:
        """`first` is the number of its first coefficient among those of the table."""
        self.settings = settings
        self.bags = [Coefficients(settings, first + bag) for bag in range(settings.bags)]
        self.layouts = [bag.layout for bag in self.bags]

    def learn(self, working: WorkingSet, batch: TrainingBatch, log_odds: np.ndarray) -> np.ndarray:
        if len(self.bags) == 1 and not self.settings.dropout:
            return self.bags[0].learn(working, batch, log_odds)
        of_bags, gained = np.tile(log_odds, (len(self.bags), 1)), []
        for number, (bag, out) in enumerate(zip(self.bags, of_bags, strict=True)):
            features = bag_values(batch.features, self.settings, number)
            features, shown = dropout_values(features, self.settings, batch.numbers)
            gained.append(bag.learn(working, batch._replace(features=features), out, shown))
        log_odds[:] = of_bags.mean(axis=0)
        return np.concatenate(gained)

    def weights(self, working: WorkingSet) -> np.ndarray:
        weights = self.bags[0].read(working)[0]
        if others := self.bags[1:]:
            weights = (weights + sum(bag.read(working)[0] for bag in others)) / len(self.bags)
        if dropout := self.settings.dropout:
            weights *= np.where(working.keys == INTERCEPT, 1, 1 - dropout)
        return weights

    def roots(self, working: WorkingSet) -> np.ndarray:
        # The bags that lack a feature have its n at 0.
        return np.fmax.reduce([bag.read(working)[1] for bag in self.bags])


class FixedWeights(_LinearScores):
    """The non-zero weights of one variant, as a serving model holds them."""

    def __init__(self, settings: Settings, number: int) -> None:
        self._column = f"weight.{number}" if number else "weight"
        self.settings, self.layouts = settings, [[(self._column, "<f8")]]
        self.compact_roots: CompactRoots | None = None

    def learn(self, working: WorkingSet, batch: TrainingBatch, log_odds: np.ndarray) -> np.ndarray:
        raise ModelFileError("A serving model holds only weights, so it cannot learn.")

    def weights(self, working: WorkingSet) -> np.ndarray:
        return working.records[self._column].copy()

    def roots(self, working: WorkingSet) -> np.ndarray:
        assert self.compact_roots is not None
        return self.compact_roots.of(working.keys)
