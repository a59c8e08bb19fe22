"""FOBOS: a gradient step, after which the weight shrinks toward 0 by η l1 and stops there."""

from typing import NamedTuple

from trenches.engine.rules.ogd import Ogd, learning_rate
from trenches.jit import methods
from trenches.jit.lanes import Lanes, clip, where


@methods
class Fobos(NamedTuple):
    alpha: float
    beta: float
    l1: float
    weight, has_weight = Ogd.weight, Ogd.has_weight  # type: ignore[misc]
    unit, scaled = Ogd.unit, Ogd.scaled  # type: ignore[misc]

    def update(
        self, z: Lanes, w: Lanes, g: Lanes, root: Lanes, next_root: Lanes, seen: Lanes
    ) -> Lanes:
        rate = learning_rate(self, next_root)
        stepped, shrinkage = w - rate * g, where(seen > 0.0, rate * self.l1, 0.0)
        return stepped - clip(stepped, 0.0 - shrinkage, shrinkage)
