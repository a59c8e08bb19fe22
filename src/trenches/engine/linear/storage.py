"""How an array by id holds a coefficient and its n: exactly, or rounded at random to a few bytes."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches.jit import inline
from trenches.jit.lanes import Lanes, clip, floor
from trenches.jit.machine import bits_of_float, float_of_bits, load_byte, load_word, store_word
from trenches.jit.records import upper_half_step

STEPS = 8192
"""Q2.13: a sign, 2 integer and 13 fraction bits."""


class Stored(NamedTuple):
    records: np.ndarray
    """By id, as bytes: the coefficient and, if `has_n`, n."""
    has_n: bool
    is_compact: bool
    """Whether the coefficient is an int16 of steps, and n the upper half of its float64."""
    counted_n: np.ndarray
    """For each feature of the rows in hand, the n that the shared counts give. Or ABSENT."""


@inline
def _two_bytes(records: np.ndarray, at: int) -> int:
    return load_byte(records, at) | load_byte(records, at + 1) << 8


@inline
def read(stored: Stored, number: int) -> tuple[float, float]:
    """Return an id's coefficient as it is stored, and its n. It is not for pairs of float64."""
    records, at = stored.records, number * stored.records.shape[1]
    if not stored.is_compact:
        return float_of_bits(load_word(records, at)), 0.0
    half = _two_bytes(records, at + 2) | _two_bytes(records, at + 4) << 16 if stored.has_n else 0
    return float(np.int16(_two_bytes(records, at))), float_of_bits(uint64(half) << uint64(32))


@inline
def write(stored: Stored, number: int, z: float, n: float) -> None:
    records, own = stored.records, uint64(number)
    if not stored.is_compact:
        store_word(records, number * records.shape[1], bits_of_float(z))
        return
    records[own, 0], records[own, 1] = int(z), int(z) >> 8
    if stored.has_n:
        for byte in range(4):
            records[own, uint64(2 + byte)] = bits_of_float(n) >> uint64(32 + 8 * byte)


@inline
def as_steps(z: Lanes, unit: Lanes, noise: Lanes) -> Lanes:
    # stored = floor(8192 v + R) / 8192, clipped to [-4, 4)
    return clip(floor(z / unit * STEPS + noise), -4 * STEPS, 4 * STEPS - 1)


@inline
def from_steps(steps: Lanes, unit: Lanes) -> Lanes:
    return steps * (1 / STEPS) * unit


@inline
def rounded_n(n: Lanes, noise: Lanes) -> Lanes:
    """Return n as the upper half of a float64 can hold it."""
    later_digits = noise * 2.0**24 - floor(noise * 2.0**24)
    step = upper_half_step(n + 1e-290)
    return floor(n / step + later_digits) * step
