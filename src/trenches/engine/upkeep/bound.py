"""Keeps a table within `max_features`.

Just before a row that would not fit, the quarter of the features that matter least are evicted.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from trenches.cells.coded_rows import CodedRows
from trenches.engine.families.family import TrainingBatch
from trenches.engine.families.linear.coefficients import Coefficients
from trenches.engine.table.table import Layout, Table, WorkingSet
from trenches.jit import kernel
from trenches.jit.machine import bits_of_float
from trenches.keys.feature_keys import INTERCEPT, MISSING

SEEN = "seen"
LAYOUT: Layout = [(SEEN, "<u2")]
"""How many evictions there had been when the feature was last seen."""

_SHARE_KEPT = 0.75
_WORTH_OF_WEIGHT = 4
_NEVER, _LOW_HALF = np.uint64(2**64 - 1), np.uint64(2**32 - 1)


@dataclasses.dataclass
class Evictions:
    """What a model stores of its bound."""

    times: int = 0
    features: int = 0

    @property
    def stamp(self) -> np.uint16:
        return np.uint16(self.times % 2**16)


class Bound:
    def __init__(self, table: Table, coefficients: Sequence[Coefficients], most: int) -> None:
        self._table, self._coefficients, self.evictions = table, coefficients, Evictions()
        table.most = most

    @property
    def _room(self) -> int:
        return self._table.most - self._table.size

    def rows_that_fit(self, batch: TrainingBatch, start: int, stop: int) -> int:
        """Return where the rows from `start` on would take the table past its bound, or `stop`."""
        keys = batch.features.keys
        if len(keys) <= self._room:
            return stop
        is_new = (self._table.find(keys) == 0) & (keys != MISSING)
        return _first_too_many(batch.features, batch.weights, start, stop, is_new, self._room)

    def trimmed(self, row: TrainingBatch) -> TrainingBatch:
        """Return one row without the new features that there is no room for."""
        offsets, codes, values, keys, signals = row.features
        is_new = self._table.find(keys)[codes] == 0
        is_kept, keys = ~is_new | (is_new.cumsum() <= self._room), keys.copy()
        keys[codes[~is_kept]] = MISSING
        values = values[is_kept] if len(values) else values
        offsets = np.array([0, np.count_nonzero(is_kept)])
        return row._replace(features=CodedRows(offsets, codes[is_kept], values, keys, signals))

    def evicted_slots(self) -> np.ndarray | None:
        """Mark the features to evict, if there are any."""
        count = self._table.size - int(self._table.most * _SHARE_KEPT)
        if count <= 0:
            return None
        ranks = self._table.by_slots(self._ranks)
        found = (ranks <= np.partition(ranks, count - 1)[count - 1]) & (ranks != _NEVER)
        self.evictions.times += 1
        self.evictions.features += int(np.count_nonzero(found))
        return found

    def _ranks(self, working: WorkingSet) -> np.ndarray:
        """Return numbers that rise with a feature's evidence and weight, and fall while it is unseen."""
        ranks = np.zeros(len(working.keys), np.uint64)
        for each in self._coefficients:
            _raise_ranks(
                working.keys,
                working.records[SEEN],
                self.evictions.stamp,
                *each.read(working),
                ranks,
            )
        return ranks


@kernel
def _raise_ranks(
    keys: np.ndarray,
    seen: np.ndarray,
    now: np.uint16,
    weights: np.ndarray,
    roots: np.ndarray,
    ranks: np.ndarray,
) -> None:
    for i in range(len(ranks)):
        worth = (roots[i] + abs(weights[i])) * (_WORTH_OF_WEIGHT if weights[i] else 1)
        worth /= 1 + np.uint16(now - seen[i])
        # The key breaks ties, so that the table's layout cannot.
        rank = bits_of_float(worth) & ~_LOW_HALF | keys[i] & _LOW_HALF
        ranks[i] = _NEVER if (keys[i] == MISSING) | (keys[i] == INTERCEPT) else max(ranks[i], rank)


@kernel
def _first_too_many(
    features: CodedRows, weights: np.ndarray, start: int, stop: int, is_new: np.ndarray, room: int
) -> int:
    for row in range(start, stop):
        first = np.uint64(features.offsets[row])
        for i in range(first, np.uint64(features.offsets[row + 1]) if weights[row] else first):
            room -= is_new[features.codes[i]]
            is_new[features.codes[i]] = False
        if room < 0:
            return row
    return stop
