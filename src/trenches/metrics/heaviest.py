"""Gives a slot to each of the heaviest slices, in bounded memory."""

import numpy as np

from trenches.features.slices import OTHERS, Slices

OTHER = 0
"""The slot of all slices that have none of their own."""
_SKETCH = 2**18


class Heaviest:
    """A sketch adds up the weight of the slices without a slot, so that a late one can earn one."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.names, self.keys = [OTHERS], np.zeros(1, np.uint64)
        self.missed = np.zeros(1)
        """For each slot, at least the weight that its slice had before it got the slot."""
        self._order, self._sorted = np.empty(0, np.int64), np.empty(0, np.uint64)
        self._sketch = np.zeros(_SKETCH)

    def assign(
        self, slices: Slices, row_weights: np.ndarray, held: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The slot of each of the slices, and the slots that have changed hands.

        `held` is the weight in each slot so far.
        """
        slots = self._find(slices.keys)
        new, lost = np.flatnonzero(slots == OTHER), np.empty(0, np.int64)
        if not len(new):
            return slots, lost
        missed = self._sketch[slices.keys % _SKETCH]
        if len(self.keys) - 1 + len(new) > self._most:
            new, lost = self._contest(slices, slots, row_weights, held)
        if len(new):
            self._admit(slices, new, lost, missed[new])
            slots = self._find(slices.keys)
        return slots, lost

    def _find(self, keys: np.ndarray) -> np.ndarray:
        if not len(self._sorted):
            return np.full(len(keys), OTHER)
        places = np.minimum(np.searchsorted(self._sorted, keys), len(self._sorted) - 1)
        return np.where(self._sorted[places] == keys, self._order[places], OTHER)

    def _contest(
        self, slices: Slices, slots: np.ndarray, row_weights: np.ndarray, held: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The new slices that win a slot, and the slots that are lost to them."""
        count, new = len(self.keys), np.flatnonzero(slots == OTHER)
        weights = np.bincount(slices.codes, row_weights, len(slices.keys))
        owners = self.missed + held[:count] + np.bincount(slots, weights, count)
        owners[OTHER] = np.inf
        # Taking a slot leaves both slices incomplete, so it takes twice the weight.
        rivals = (self._sketch[slices.keys[new] % _SKETCH] + weights[new]) / 2
        scores = np.concatenate([owners, rivals])
        wins = np.zeros(len(scores), bool)
        wins[np.argpartition(-scores, self._most)[: self._most + 1]] = True
        lost, refused = np.flatnonzero(~wins[:count]), new[~wins[count:]]
        np.add.at(self._sketch, self.keys[lost] % _SKETCH, held[lost])
        np.add.at(self._sketch, slices.keys[refused] % _SKETCH, weights[refused])
        return new[wins[count:]], lost

    def _admit(self, slices: Slices, new: np.ndarray, free: np.ndarray, missed: np.ndarray) -> None:
        added = len(new) - len(free)
        slots = np.concatenate([free, len(self.keys) + np.arange(added)])
        self.keys, self.missed = np.pad(self.keys, (0, added)), np.pad(self.missed, (0, added))
        self.keys[slots], self.missed[slots] = slices.keys[new], missed
        self.names += [""] * added
        for slot, name in zip(slots, slices.names(new), strict=True):
            self.names[slot] = name
        self._order = np.argsort(self.keys[1:]) + 1
        self._sorted = self.keys[self._order]
