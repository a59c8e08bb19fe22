"""Online gradient descent. Its coefficient is the weight itself."""

from typing import Any, NamedTuple

from trenches.jit import inline, methods
from trenches.jit.lanes import Lanes, spread, where

_TINY = 1e-150


@inline
def learning_rate(rule: Any, root: Lanes) -> Lanes:
    # η = alpha / (beta + sqrt(n)). With beta 0 that sum may be 0, but then so is g.
    return rule.alpha / where(rule.beta + root > _TINY, rule.beta + root, _TINY)


@methods
class Ogd(NamedTuple):
    alpha: float
    beta: float

    def weight(self, z: Lanes, root: Lanes) -> Lanes:
        return z

    def has_weight(self, z: Lanes) -> Lanes:
        return z != 0.0

    def update(
        self, z: Lanes, w: Lanes, g: Lanes, root: Lanes, next_root: Lanes, seen: Lanes
    ) -> Lanes:
        return w - learning_rate(self, next_root) * g

    def unit(self, root: Lanes) -> Lanes:
        return spread(1.0)

    def scaled(self, scale: float, power: float) -> Any:
        """Rules that store the weight do not forget, so their scale is always 1."""
        return self
