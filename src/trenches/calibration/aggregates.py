"""Sums of rows by slice, variant and range of prediction, from which calibration is fitted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trenches import limits
from trenches.features.schema.schema import Column
from trenches.features.slices import OTHERS, Slices
from trenches.metrics.losses import logit

_LOWEST, _BINS_IN_UNIT, _BINS = -12, 8, 128
NO_SLICE = 0
"""The slot of rows that are not sliced, or whose slice came after the limit was reached."""


class Points(NamedTuple):
    """Groups of rows, sorted by their mean prediction."""

    predicted: np.ndarray
    weights: np.ndarray
    clicks: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray) -> "Points":
        predicted, weights, clicks = sums[sums[:, 1] > 0].T
        return cls(np.clip(predicted / weights, 1e-15, 1 - 1e-15), weights, clicks)

    @property
    def expected(self) -> float:
        return float(self.predicted @ self.weights)


class Aggregates:
    """Slices get slots in order of first appearance, so the sums do not depend on batch size."""

    def __init__(self, variants: int) -> None:
        self.column: Column | None = None
        self.slots: dict[int, int] = {}
        self.names = [OTHERS]
        self.sums = np.zeros((1, variants, _BINS, 3))
        """Weighted predictions, weights and weighted clicks."""

    @property
    def is_full(self) -> bool:
        return len(self.slots) >= limits.CALIBRATED_SLICES // self.sums.shape[1]

    def add(
        self, predicted: np.ndarray, labels: np.ndarray, weights: np.ndarray, slices: Slices | None
    ) -> None:
        slots = NO_SLICE if slices is None else self._slots_of(slices)
        for variant, own in enumerate(predicted):
            bins = np.clip((logit(own) - _LOWEST) * _BINS_IN_UNIT, 0, _BINS - 1).astype(np.int64)
            cells = 3 * ((slots * len(predicted) + variant) * _BINS + bins)
            for part, values in enumerate((weights * own, weights, weights * labels)):
                np.add.at(self.sums.reshape(-1), cells + part, values)

    def _slots_of(self, slices: Slices) -> np.ndarray:
        self.column, keys = slices.column, slices.keys.tolist()
        firsts = np.full(len(keys), len(slices.codes))
        np.minimum.at(firsts, slices.codes, np.arange(len(slices.codes)))
        present = np.argsort(firsts)[: np.count_nonzero(firsts < len(slices.codes))]
        if not self.is_full and (new := [p for p in present if keys[p] not in self.slots]):
            for place, name in zip(new, slices.names(np.array(new)), strict=True):
                self.slot_of(keys[place], name)
        return np.array([self.slots.get(key, NO_SLICE) for key in keys], np.int64)[slices.codes]

    def slot_of(self, key: int, name: str) -> int:
        if key not in self.slots and not self.is_full:
            self.slots[key] = len(self.names)
            self.names.append(name)
            if len(self.names) > len(self.sums):
                self.sums = np.concatenate([self.sums, np.zeros_like(self.sums)])
        return self.slots.get(key, NO_SLICE)

    def __add__(self, other: "Aggregates") -> "Aggregates":
        both = Aggregates(self.sums.shape[1])
        both.column = self.column or other.column
        for part in self, other:
            slots = [NO_SLICE, *(both.slot_of(k, part.names[s]) for k, s in part.slots.items())]
            np.add.at(both.sums, slots, part.sums[: len(slots)])
        return both

    def overall(self, variant: int) -> Points:
        return Points.of(self.sums[:, variant].sum(axis=0))

    def by_slice(self, variant: int) -> Iterator[tuple[int | None, str, Points]]:
        """Yield the key, name and points of each slice that has rows."""
        for slot, key in enumerate([None, *self.slots]):
            points = Points.of(self.sums[slot, variant])
            if len(points.weights):
                yield key, self.names[slot], points
