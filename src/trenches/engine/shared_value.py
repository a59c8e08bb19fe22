"""One weight for all variants, which differ only in their signals. It ranks them and serves none.

A feature's signal says which variants use it, so it needs no bit for each.
"""

import math

import numpy as np

from trenches.engine.family import Family, TrainingBatch
from trenches.engine.linear.linear import Linear
from trenches.engine.linear.loop import clipped
from trenches.engine.variant_group import Spread, VariantGroup
from trenches.engine.vocabulary.table import Found
from trenches.features.cells.rows import FeatureRows
from trenches.jit import kernel
from trenches.jit.lanes import WIDTH, peek, poke, spread, total
from trenches.jit.memory import pooled


class SharedValue(VariantGroup):
    def _new_families(self) -> list[Family]:
        self._nonzero = np.zeros(len(self.transforms), np.int64)
        return [Linear(self._settings, 0)] * len(self.transforms)

    def learn_on(
        self, found: Found, batch: TrainingBatch, log_odds: np.ndarray, spread: Spread
    ) -> np.ndarray:
        features, variants = batch.features, len(log_odds)
        uses = np.zeros((len(batch.schema.signal_names), variants + -variants % WIDTH))
        uses[:, :variants] = np.transpose([each.used(batch.schema) for each in self.transforms])
        changes, gained = np.zeros(len(uses)), pooled(len(features.keys), np.uint32)
        count = _learn_rows(
            found.table.records("w").view(np.float64), self._settings.alpha, self._settings.beta,
            features, found.ids, batch.labels, batch.weights, uses, uses.sum(axis=1),
            np.empty(uses.shape[1]), log_odds, changes, gained,
        )  # fmt: skip
        self._nonzero += (changes[:, None] * uses[:, :variants]).sum(axis=0).astype(np.int64)
        return gained[:count]

    def nonzero(self, variant: int) -> int:
        return int(self._nonzero[variant])

    @property
    def tallies(self) -> list[int]:
        return self._nonzero.tolist()

    def restore_tallies(self, tallies: list[int]) -> None:
        self._nonzero[:] = tallies


@kernel
def _learn_rows(
    state: np.ndarray,
    alpha: float,
    beta: float,
    features: FeatureRows,
    ids: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    uses: np.ndarray,
    users: np.ndarray,
    sums: np.ndarray,
    log_odds: np.ndarray,
    changes: np.ndarray,
    gained: np.ndarray,
) -> int:
    """Count by signal the `changes` in non-zero weights, and list the places that `gained` one.

    Return how many those are. The lanes run across the variants.
    """
    (offsets, _, signals, values), w, n, count = features, state[:, 0], state[:, 1], 0
    for row in range(len(labels)):
        for variant in range(len(sums)):
            sums[variant] = 0.0
        for i in range(offsets[row], offsets[row + 1]):
            term, used = w[ids[i]] * (values[i] if len(values) else 1.0), uses[signals[i]]
            for lane in range(0, len(sums), WIDTH):
                poke(sums, lane, peek(sums, lane) + term * peek(used, lane))
        for variant in range(len(log_odds)):
            log_odds[variant, row] = clipped(log_odds[variant, row] + sums[variant])
            sums[variant] = 1 / (1 + math.exp(-log_odds[variant, row])) - labels[row]
        for i in range(offsets[row], offsets[row + 1]):
            number, signal, errors = ids[i], signals[i], spread(0.0)
            if number and users[signal]:
                for lane in range(0, len(sums), WIDTH):
                    errors = errors + peek(sums, lane) * peek(uses[signal], lane)
                # The mean of the weights that the variants want is one step by their mean gradient.
                g = row_weights[row] * total(errors) / users[signal]
                g *= values[i] if len(values) else 1.0
                n[number] += g * g
                had = w[number] != 0
                w[number] -= alpha / max(beta + math.sqrt(n[number]), 1e-150) * g
                if had != (w[number] != 0):
                    changes[signal] += -1 if had else 1
                    gained[count], count = i, count + (not had)
    return count
