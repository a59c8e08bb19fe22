"""Keeps a table within `max_features`.

Just before a row that would not fit, the quarter of the features that matter least are evicted.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from trenches.engine.family import TrainingBatch
from trenches.engine.linear.coefficients import Coefficients
from trenches.engine.vocabulary.table import Found, Layout, Table
from trenches.features.cells.rows import FeatureRows
from trenches.jit import kernel
from trenches.jit.machine import bits_of_float, prefetch, unsigned
from trenches.keys.feature_keys import INTERCEPT, MISSING

SEEN = "seen"
LAYOUT: Layout = [(SEEN, "<u2")]
"""How many evictions there had been when the feature was last seen."""

_SHARE_KEPT = 0.75
_WORTH_OF_WEIGHT, _AHEAD = 4, 64
_LOOKED_AHEAD = 16
"""Features, for each that there is room for."""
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
        table.vocabulary.most = self.most = most

    @property
    def _room(self) -> int:
        return self.most - self._table.size

    def rows_that_fit(self, batch: TrainingBatch, start: int, stop: int) -> int:
        """Return the end of some rows from `start` on that fit, or `start` if not even that one does."""
        (offsets, keys, *_), vocabulary = batch.features, self._table.vocabulary
        first, lookup = offsets[start], batch.lookup
        if offsets[stop] - first <= self._room:
            return stop
        if lookup and vocabulary.is_current(lookup):
            stop = max(
                start + 1, self._first_too_many(batch, lookup.missed[lookup.missed >= first], stop)
            )
            if stop > start + 1:
                return stop
        stop = min(stop, int(np.searchsorted(offsets, first + _LOOKED_AHEAD * self._room, "right")))
        return self._first_too_many(
            batch, first + vocabulary.look_up(keys[first : offsets[stop]]).missed, stop
        )

    def _first_too_many(self, batch: TrainingBatch, missed: np.ndarray, stop: int) -> int:
        """A new feature that comes twice counts twice, which only makes the piece shorter."""
        if not batch.weights.all():
            missed = missed[batch.weights[batch.features.rows_of(missed)] > 0]
        return min([stop, *batch.features.rows_of(missed[self._room :][:1]).tolist()])

    def looked_up(self, batch: TrainingBatch) -> TrainingBatch:
        """Return the batch with ids that hold, unless the next eviction would soon spoil them."""
        vocabulary, keys = self._table.vocabulary, batch.features.keys
        is_stale = batch.lookup is None or not vocabulary.is_current(batch.lookup)
        is_worth_it = is_stale and len(keys) < _LOOKED_AHEAD * self.most
        return batch._replace(lookup=vocabulary.look_up(keys)) if is_worth_it else batch

    def kept_places(self, row: FeatureRows) -> np.ndarray:
        """Return the places of one row's features, less the new ones that there is no room for."""
        is_new = self._table.find(row.keys).ids == 0
        return np.flatnonzero(~is_new | (is_new.cumsum() <= self._room))

    def mark_seen(self, ids: np.ndarray) -> None:
        _mark(self._table.column(SEEN), ids, self.evictions.stamp)

    def evicted_ids(self) -> np.ndarray | None:
        """Mark the features to evict, if there are any."""
        count = self._table.size - int(self.most * _SHARE_KEPT)
        if count <= 0:
            return None
        ranks = self._table.by_id(self._ranks)
        is_evicted = (ranks <= np.partition(ranks, count - 1)[count - 1]) & (ranks != _NEVER)
        self.evictions.times += 1
        self.evictions.features += int(np.count_nonzero(is_evicted))
        return is_evicted

    def _ranks(self, found: Found) -> np.ndarray:
        """Return numbers that rise with a feature's evidence and weight, and fall while it is unseen."""
        ranks = np.zeros(len(found.keys), np.uint64)
        for each in self._coefficients:
            _raise_ranks(
                found.keys,
                found.read(SEEN),
                self.evictions.stamp,
                *each.read(found),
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
def _mark(seen: np.ndarray, ids: np.ndarray, stamp: np.uint16) -> None:
    for i in range(len(ids)):
        prefetch(seen, 2 * ids[unsigned(min(i + _AHEAD, len(ids) - 1))])
        seen[ids[i]] = stamp
    seen[0] = 0
