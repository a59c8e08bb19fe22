"""One weight for all variants, which differ only in their signals. It ranks them and serves none.

A feature's signal says which variants use it, so its record needs no bit for each.
"""

import math

import numpy as np

from trenches.cells.coded_rows import CodedRows
from trenches.engine.families.family import Family, TrainingBatch
from trenches.engine.families.linear.linear import Linear
from trenches.engine.families.linear.loop import clipped
from trenches.engine.table.table import WorkingSet
from trenches.engine.variant_group import Spread, VariantGroup
from trenches.jit import kernel
from trenches.jit.lanes import WIDTH, peek, poke, spread, total


class SharedValue(VariantGroup):
    def _new_families(self) -> list[Family]:
        self._nonzero = np.zeros(len(self.transforms), np.int64)
        return [Linear(self._settings, 0)] * len(self.transforms)

    def learn_on(
        self, working: WorkingSet, batch: TrainingBatch, log_odds: np.ndarray, spread: Spread
    ) -> np.ndarray:
        self.mark(working, batch.tags)
        features, records, variants = batch.admitted_features, working.records, len(log_odds)
        uses = np.zeros((len(batch.schema.signal_names), variants + -variants % WIDTH))
        uses[:, :variants] = np.transpose([each.used(batch.schema) for each in self.transforms])
        w, n = records["w"].copy(), records["n"].copy()
        _learn_rows(
            w, n, self._settings.alpha, self._settings.beta, features, batch.labels, batch.weights,
            uses, uses.sum(axis=1), np.empty(uses.shape[1]), log_odds,
        )  # fmt: skip
        changes = (w != 0).astype(np.int8) - (records["w"] != 0)
        by_signal = np.bincount(features.signals, changes, len(uses))
        self._nonzero += (by_signal[:, None] * uses[:, :variants]).sum(axis=0).astype(np.int64)
        records["w"], records["n"] = w, n
        return np.flatnonzero(changes > 0)

    def nonzero(self, variant: int) -> int:
        return int(self._nonzero[variant])

    @property
    def tallies(self) -> list[int]:
        return self._nonzero.tolist()

    def restore_tallies(self, tallies: list[int]) -> None:
        self._nonzero[:] = tallies


@kernel
def _learn_rows(
    w: np.ndarray,
    n: np.ndarray,
    alpha: float,
    beta: float,
    features: CodedRows,
    labels: np.ndarray,
    row_weights: np.ndarray,
    uses: np.ndarray,
    users: np.ndarray,
    sums: np.ndarray,
    log_odds: np.ndarray,
) -> None:
    """The lanes run across the variants."""
    offsets, codes, values, _, signals = features
    for row in range(len(labels)):
        for variant in range(len(sums)):
            sums[variant] = 0.0
        for i in range(offsets[row], offsets[row + 1]):
            term, used = w[codes[i]] * (values[i] if len(values) else 1.0), uses[signals[codes[i]]]
            for lane in range(0, len(sums), WIDTH):
                poke(sums, lane, peek(sums, lane) + term * peek(used, lane))
        for variant in range(len(log_odds)):
            log_odds[variant, row] = clipped(log_odds[variant, row] + sums[variant])
            sums[variant] = 1 / (1 + math.exp(-log_odds[variant, row])) - labels[row]
        for i in range(offsets[row], offsets[row + 1]):
            code, signal, errors = codes[i], signals[codes[i]], spread(0.0)
            if code and users[signal]:
                for lane in range(0, len(sums), WIDTH):
                    errors = errors + peek(sums, lane) * peek(uses[signal], lane)
                # The mean of the weights that the variants want is one step by their mean gradient.
                g = row_weights[row] * total(errors) / users[signal]
                g *= values[i] if len(values) else 1.0
                n[code] += g * g
                w[code] -= alpha / max(beta + math.sqrt(n[code]), 1e-150) * g
