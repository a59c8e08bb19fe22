"""How z and n fade under a half-life, without a time for each feature.

Fading all of them by γ and γ^2 is the same as making each later gradient 1/γ times larger, and the
rule's settings too. So z is stored times a scale that doubles in each half-life, and n times its
square. The scale starts again from 1 in each era of 128 half-lives, so that it cannot overflow.
"""

from typing import NamedTuple

import numpy as np

from trenches.settings import values

HALF_LIVES_IN_ERA = 128
ROWS, SECONDS = range(2)
"""The two readings of a model's clock. Its seconds are NaN until a row has had a time."""


class HalfLife(NamedTuple):
    unit: int
    length: float

    @classmethod
    def of(cls, setting: int | str) -> "HalfLife":
        if isinstance(setting, str):
            return cls(SECONDS, values.duration(setting))
        return cls(ROWS, setting)

    def passed(self, clock: np.ndarray) -> np.ndarray:
        """Return how many half-lives have passed at some readings of the clock."""
        return clock[self.unit] / self.length

    def shares_left(self, ages: np.ndarray) -> np.ndarray:
        return np.exp2(-np.nan_to_num(self.passed(ages)))

    def eras(self, clock: np.ndarray) -> np.ndarray:
        return np.floor(self.passed(clock) / HALF_LIVES_IN_ERA)

    def scales(self, clock: np.ndarray) -> np.ndarray:
        passed = self.passed(clock)
        return np.exp2(
            np.fmax(passed - HALF_LIVES_IN_ERA * np.floor(passed / HALF_LIVES_IN_ERA), 0)
        )
