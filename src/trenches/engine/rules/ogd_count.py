"""Gradient descent that keeps a weight at 0 until its feature has been seen often enough."""

from typing import NamedTuple

from trenches.engine.rules.ogd import Ogd, learning_rate
from trenches.jit import methods
from trenches.jit.lanes import Lanes, where


@methods
class OgdCount(NamedTuple):
    alpha: float
    beta: float
    min_count: float
    weight, has_weight = Ogd.weight, Ogd.has_weight  # type: ignore[misc]
    unit, scaled = Ogd.unit, Ogd.scaled  # type: ignore[misc]

    def update(
        self, z: Lanes, w: Lanes, g: Lanes, root: Lanes, next_root: Lanes, seen: Lanes
    ) -> Lanes:
        return where(seen > self.min_count, w - learning_rate(self, next_root) * g, w)
