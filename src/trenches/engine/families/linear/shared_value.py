"""One weight for all variants, which differ only in their signals. It ranks them and serves none.

A feature's signal says which variants use it, so its slot needs no bit for each.
"""

import math
from collections.abc import Sequence

import numpy as np

from trenches.engine.ablations.transform import FeatureTransform
from trenches.engine.families.linear import loop
from trenches.engine.families.linear.learner import Learner
from trenches.engine.table.probing import ABSENT, fetch_ahead
from trenches.engine.table.table import Field
from trenches.engine.variant_group import Spread, TrainingBatch, VariantGroup
from trenches.features.rows import Features
from trenches.jit import kernel
from trenches.jit.lanes import WIDTH, peek, poke, spread, total
from trenches.jit.machine import bits_of_float, float_of_bits, load_word, signed, store_word
from trenches.jit.memory import pooled


class SharedValue(VariantGroup):
    def _learners(
        self, views: Sequence[FeatureTransform]
    ) -> tuple[list[Learner], list[list[Learner]]]:
        self._nonzero = np.zeros(len(views), np.int64)
        learners = [Learner(views[0].settings, 0)]
        return learners, [learners] * len(views)

    def learn(self, lesson: TrainingBatch, log_odds: np.ndarray, spread: Spread) -> np.ndarray:
        features, variants = lesson.features, len(self.views)
        self.table.favour(features.keys)
        slots = self._admit(features, lesson)
        uses = np.zeros((len(lesson.schema.signal_names), -(-variants // WIDTH) * WIDTH))
        uses[:, :variants] = np.transpose([view.used(lesson.schema) for view in self.views])
        woken, changes = pooled(len(slots), np.int32), np.zeros(len(uses), np.int64)
        count = _learn_rows(
            self.table.field("w"), self._settings.alpha, self._settings.beta, features, slots,
            lesson.labels, lesson.weights, uses, uses.sum(axis=1), np.empty(uses.shape[1]),
            log_odds, woken, changes,
        )  # fmt: skip
        self._nonzero += (changes[:, None] * uses[:, :variants]).sum(axis=0).astype(np.int64)
        return woken[:count]

    def nonzero(self, variant: int) -> int:
        return int(self._nonzero[variant])

    @property
    def tallies(self) -> list[int]:
        return self._nonzero.tolist()

    def restore_tallies(self, tallies: list[int]) -> None:
        self._nonzero[:] = tallies


@kernel
def _learn_rows(
    field: Field,
    alpha: float,
    beta: float,
    features: Features,
    slots: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    uses: np.ndarray,
    users: np.ndarray,
    sums: np.ndarray,
    log_odds: np.ndarray,
    woken: np.ndarray,
    changes: np.ndarray,
) -> int:
    """The lanes run across the variants. `changes` are in the non-zero weights of each signal."""
    records, count = field.records, 0
    for row in range(len(labels)):
        start, stop = features.offsets[row], features.offsets[row + 1]
        for variant in range(len(sums)):
            sums[variant] = 0.0
        for i in range(start, stop):
            at = signed(slots[i]) * records.shape[1] + field.offset
            term = float_of_bits(load_word(records, at)) * loop.value_at(features.values, i)
            for lane in range(0, len(sums), WIDTH):
                poke(sums, lane, peek(sums, lane) + term * peek(uses[features.signals[i]], lane))
            fetch_ahead(records, slots, i, 1)
        for variant in range(len(log_odds)):
            log_odds[variant, row] = loop.clipped(log_odds[variant, row] + sums[variant])
            sums[variant] = 1 / (1 + math.exp(-log_odds[variant, row])) - labels[row]

        for i in range(start, stop):
            signal, errors = features.signals[i], spread(0.0)
            if slots[i] == ABSENT or not users[signal]:
                continue
            for lane in range(0, len(sums), WIDTH):
                errors = errors + peek(sums, lane) * peek(uses[signal], lane)
            # The mean of the weights that the variants want is one step by their mean gradient.
            g = row_weights[row] * total(errors) / users[signal] * loop.value_at(features.values, i)
            at = signed(slots[i]) * records.shape[1] + field.offset
            w, n = float_of_bits(load_word(records, at)), float_of_bits(load_word(records, at + 8))
            next_w = w - alpha / max(beta + math.sqrt(n + g * g), 1e-150) * g
            store_word(records, at, bits_of_float(next_w))
            store_word(records, at + 8, bits_of_float(n + g * g))
            if (w == 0) != (next_w == 0):
                changes[signal] += 1 if w == 0 else -1
                woken[count] = i
                count += w == 0
    return count
