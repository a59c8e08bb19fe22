"""FTRL-Proximal: Algorithm 1 of McMahan et al. Its coefficient is z, and `root` is sqrt(n)."""

from typing import NamedTuple

from trenches.jit import methods
from trenches.jit.lanes import Lanes, clip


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

    def update(
        self, z: Lanes, w: Lanes, g: Lanes, root: Lanes, next_root: Lanes, seen: Lanes
    ) -> Lanes:
        # s = (sqrt(n + g^2) - sqrt(n)) / alpha;  z += g - s w
        s = (next_root - root) * (1 / self.alpha)
        return z + (g - s * w)

    def unit(self, root: Lanes) -> Lanes:
        """The coefficient is this many times a number of about a weight's size: here, 1 / η."""
        return (self.beta + root) * (1 / self.alpha)
