"""FTRL-Proximal: Algorithm 1 of McMahan et al. Its coefficient is z, and `root` is sqrt(n)."""

from typing import Any, NamedTuple

from trenches.jit import inline, methods
from trenches.jit.lanes import Lanes, clip


@inline
def scaled_settings(rule: Any, scale: float, power: float) -> tuple[float, float, float, float]:
    of_root = scale if power == 0.5 else scale ** (2 * power)
    return rule.alpha * (of_root / scale), rule.beta * of_root, rule.l1 * scale, rule.l2 * scale


@methods
class Ftrl(NamedTuple):
    alpha: float
    beta: float
    l1: float
    l2: float

    def weight(self, z: Lanes, root: Lanes) -> Lanes:
        # w = 0 if |z| <= l1, else -(z - sign(z) l1) / ((beta + sqrt(n)) / alpha + l2)
        return (clip(z, -1 * self.l1, self.l1) - z) / (
            (self.beta + root) * (1 / self.alpha) + self.l2
        )

    def has_weight(self, z: Lanes) -> Lanes:
        return clip(z, -1 * self.l1, self.l1) != z

    def update(
        self, z: Lanes, w: Lanes, g: Lanes, root: Lanes, next_root: Lanes, seen: Lanes
    ) -> Lanes:
        # s = (sqrt(n + g^2) - sqrt(n)) / alpha;  z += g - s w
        s = (next_root - root) * (1 / self.alpha)
        return z + (g - s * w)

    def unit(self, root: Lanes) -> Lanes:
        """The coefficient is this many times a number of about a weight's size: here, 1 / η."""
        return (self.beta + root) * (1 / self.alpha)

    def scaled(self, scale: float, power: float) -> "Ftrl":
        """Return the rule for a z and a sqrt(n) that are stored `scale` times too large."""
        return Ftrl(*scaled_settings(self, scale, power))
