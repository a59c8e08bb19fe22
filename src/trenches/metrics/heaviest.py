"""Assigns a slot to each of the slices with the most weight, in bounded memory."""

import numpy as np

from trenches.features.cells.numbering import numbered
from trenches.features.slices import OTHERS, Slices

OTHER = 0
"""The slot shared by all slices that have no slot of their own."""
_SKETCH = 2**18


class Heaviest:
    """A count sketch sums the weight of slices without a slot, so a late heavy slice can get one."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.names, self.keys = [OTHERS], np.zeros(1, np.uint64)
        self.missed = np.zeros(1)
        """For each slot, an upper bound on the weight that its slice had before it got the slot."""
        self._sketch = np.zeros(_SKETCH)

    def assign(
        self, slices: Slices, row_weights: np.ndarray, held: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the slot of each slice, and the slots whose earlier slices were evicted.

        `held` is the weight in each slot so far.
        """
        slots = self._find(slices.keys)
        new, evicted = np.flatnonzero(slots == OTHER), np.empty(0, np.int64)
        if not len(new):
            return slots, evicted
        missed = self._sketch[slices.keys % _SKETCH]
        if len(self.keys) - 1 + len(new) > self._most:
            new, evicted = self._evict(slices, slots, row_weights, held)
        if len(new):
            self._admit(slices, new, evicted, missed[new])
            slots = self._find(slices.keys)
        return slots, evicted

    def _find(self, keys: np.ndarray) -> np.ndarray:
        """Return each key's slot, or OTHER."""
        held = len(self.keys) - 1
        numbers, distinct, _ = numbered(np.concatenate([self.keys[1:], keys]))
        slots = np.full(len(distinct), OTHER)
        slots[numbers[:held]] = np.arange(1, held + 1)
        return slots[numbers[held:]]

    def _evict(
        self, slices: Slices, slots: np.ndarray, row_weights: np.ndarray, held: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the new slices that get a slot, and the slots that are freed for them."""
        count, new = len(self.keys), np.flatnonzero(slots == OTHER)
        weights = np.bincount(slices.codes, row_weights, len(slices.keys))
        current = self.missed + held[:count] + np.bincount(slots, weights, count)
        current[OTHER] = np.inf
        # An eviction leaves both slices incomplete, so the new one needs twice the weight.
        candidates = (self._sketch[slices.keys[new] % _SKETCH] + weights[new]) / 2
        scores = np.concatenate([current, candidates])
        wins = np.zeros(len(scores), bool)
        wins[np.argpartition(-scores, self._most)[: self._most + 1]] = True
        evicted, refused = np.flatnonzero(~wins[:count]), new[~wins[count:]]
        np.add.at(self._sketch, self.keys[evicted] % _SKETCH, held[evicted])
        np.add.at(self._sketch, slices.keys[refused] % _SKETCH, weights[refused])
        return new[wins[count:]], evicted

    def _admit(self, slices: Slices, new: np.ndarray, free: np.ndarray, missed: np.ndarray) -> None:
        added = len(new) - len(free)
        slots = np.concatenate([free, len(self.keys) + np.arange(added)])
        self.keys, self.missed = np.pad(self.keys, (0, added)), np.pad(self.missed, (0, added))
        self.keys[slots], self.missed[slots] = slices.keys[new], missed
        self.names += [""] * added
        for slot, name in zip(slots, slices.names(new), strict=True):
            self.names[slot] = name
