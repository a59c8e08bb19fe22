"""How a record holds a coefficient and its n: exactly, or rounded at random to a few bytes."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches.jit import inline
from trenches.jit.lanes import Lanes, clip, floor
from trenches.jit.machine import bits_of_float, float_of_bits, load_word, signed, store_word
from trenches.jit.records import upper_half_step

STEPS = 8192
"""Q2.13: a sign, 2 integer and 13 fraction bits."""


class Stored(NamedTuple):
    records: np.ndarray
    """A working set's, as bytes."""
    offset: int
    """Of the coefficient in a record. If `has_n`, n follows it."""
    has_n: bool
    is_compact: bool
    """Whether the coefficient is an int16 of steps, and n the upper half of its float64."""
    counted_n: np.ndarray
    """By code, the n that the shared counts give, or ABSENT."""


@inline
def read(stored: Stored, code: int) -> tuple[float, float]:
    """Return a record's coefficient as it is stored, and its n."""
    records, at = stored.records, code * stored.records.shape[1] + stored.offset
    n = stored.counted_n[code] if len(stored.counted_n) else 0.0
    if not stored.is_compact:
        n = float_of_bits(load_word(records, at + 8)) if stored.has_n else n
        return float_of_bits(load_word(records, at)), n
    # Each is read as the top of a word. The key comes first, so that word lies inside the record.
    n = float_of_bits(load_word(records, at - 2) >> uint64(32) << uint64(32)) if stored.has_n else n
    return float(signed(load_word(records, at - 6)) >> 48), n


@inline
def write(stored: Stored, code: int, z: float, n: float) -> None:
    """It touches no other byte, since other threads write the other variants."""
    records, at = stored.records, code * stored.records.shape[1] + stored.offset
    if stored.is_compact:
        word = uint64(int(z) & 0xFFFF) | bits_of_float(n) >> uint64(32) << uint64(16)
        for byte in range(6 if stored.has_n else 2):
            records[code, stored.offset + byte] = word >> uint64(8 * byte)
    else:
        store_word(records, at, bits_of_float(z))
        if stored.has_n:
            store_word(records, at + 8, bits_of_float(n))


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
