"""Regularised dual averaging: FTRL's closed form, with z the plain sum of the gradients."""

from typing import NamedTuple

from trenches.engine.rules.ftrl import Ftrl, scaled_settings
from trenches.jit import methods
from trenches.jit.lanes import Lanes


@methods
class Rda(NamedTuple):
    alpha: float
    beta: float
    l1: float
    l2: float
    weight, has_weight, unit = Ftrl.weight, Ftrl.has_weight, Ftrl.unit  # type: ignore[misc]

    def update(
        self, z: Lanes, w: Lanes, g: Lanes, root: Lanes, next_root: Lanes, seen: Lanes
    ) -> Lanes:
        return z + g

    def scaled(self, scale: float, power: float) -> "Rda":
        return Rda(*scaled_settings(self, scale, power))
