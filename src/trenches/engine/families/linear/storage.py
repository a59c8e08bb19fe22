"""How a slot holds a coefficient, with or without its n: exactly, or in a few bytes.

`read` gives the stored number and n. `scale` makes the coefficient of it, given the rule's unit.
`write` returns the coefficient as it will be read next time.
"""

from typing import Any, NamedTuple

import numpy as np

from trenches.engine.table.table import Layout
from trenches.jit import inline, methods
from trenches.jit import records as access
from trenches.jit.lanes import Lanes, clip, floor, spread

_STEPS = 8192
"""Q2.13: a sign, 2 integer and 13 fraction bits."""


def layout(precision: str, coefficient: str, n: str | None) -> Layout:
    types = ("<i2", "<u4") if precision == "q2.13" else ("<f8", "<f8")
    return [(name, kind) for name, kind in zip((coefficient, n), types, strict=True) if name]


def store_class(precision: str, has_n: bool) -> Any:
    if precision == "q2.13":
        return CompactPairs if has_n else CompactSingles
    return ExactPairs if has_n else ExactSingles


@methods
class ExactPairs(NamedTuple):
    records: np.ndarray
    offset: int

    def read(self, places: np.ndarray, at: int) -> tuple[Lanes, Lanes]:
        return access.gather_pairs(self.records, self.offset, places, at)

    def scale(self, stored: Lanes, unit: Lanes) -> Lanes:
        return stored

    def round_n(self, n: Lanes, noise: Lanes) -> Lanes:
        return n

    def write(
        self, places: np.ndarray, at: int, z: Lanes, n: Lanes, unit: Lanes, noise: Lanes
    ) -> Lanes:
        access.scatter_pairs(self.records, self.offset, places, at, z, n)
        return z


@methods
class ExactSingles(NamedTuple):
    records: np.ndarray
    offset: int

    scale, round_n = ExactPairs.scale, ExactPairs.round_n  # type: ignore[misc]

    def read(self, places: np.ndarray, at: int) -> tuple[Lanes, Lanes]:
        return access.gather_floats(self.records, self.offset, places, at), spread(0.0)

    def write(
        self, places: np.ndarray, at: int, z: Lanes, n: Lanes, unit: Lanes, noise: Lanes
    ) -> Lanes:
        access.scatter_floats(self.records, self.offset, places, at, z)
        return z


@inline
def _write_rounded(store: Any, places: np.ndarray, at: int, v: Lanes, noise: Lanes) -> Lanes:
    # stored = floor(8192 v + R) / 8192, clipped to [-4, 4)
    steps = clip(floor(v * _STEPS + noise), -4 * _STEPS, 4 * _STEPS - 1)
    access.scatter_shorts(store.records, store.offset, places, at, steps)
    return steps


@methods
class CompactSingles(NamedTuple):
    records: np.ndarray
    offset: int

    round_n = ExactPairs.round_n  # type: ignore[misc]

    def read(self, places: np.ndarray, at: int) -> tuple[Lanes, Lanes]:
        return access.gather_shorts(self.records, self.offset, places, at), spread(0.0)

    def scale(self, stored: Lanes, unit: Lanes) -> Lanes:
        return stored * (1 / _STEPS) * unit

    def write(
        self, places: np.ndarray, at: int, z: Lanes, n: Lanes, unit: Lanes, noise: Lanes
    ) -> Lanes:
        return self.scale(_write_rounded(self, places, at, z / unit, noise), unit)


@methods
class CompactPairs(NamedTuple):
    """n is the upper half of its float64, rounded at random so that small steps still add up."""

    records: np.ndarray
    offset: int

    scale = CompactSingles.scale  # type: ignore[misc]

    def read(self, places: np.ndarray, at: int) -> tuple[Lanes, Lanes]:
        n = access.gather_upper_halves(self.records, self.offset + 2, places, at)
        return access.gather_shorts(self.records, self.offset, places, at), n

    def round_n(self, n: Lanes, noise: Lanes) -> Lanes:
        later_digits = noise * 2.0**24 - floor(noise * 2.0**24)
        step = access.upper_half_step(n + 1e-290)
        return floor(n / step + later_digits) * step

    def write(
        self, places: np.ndarray, at: int, z: Lanes, n: Lanes, unit: Lanes, noise: Lanes
    ) -> Lanes:
        access.scatter_upper_halves(self.records, self.offset + 2, places, at, n)
        return self.scale(_write_rounded(self, places, at, z / unit, noise), unit)
