"""The rounding of `precision = "q2.13"`. It is random, so that tiny steps still add up."""

from trenches.jit import inline
from trenches.jit.lanes import Lanes, clip, floor
from trenches.jit.records import upper_half_step

_STEPS = 8192
"""Q2.13: a sign, 2 integer and 13 fraction bits."""


@inline
def as_steps(z: Lanes, unit: Lanes, noise: Lanes) -> Lanes:
    # stored = floor(8192 v + R) / 8192, clipped to [-4, 4)
    return clip(floor(z / unit * _STEPS + noise), -4 * _STEPS, 4 * _STEPS - 1)


@inline
def from_steps(steps: Lanes, unit: Lanes) -> Lanes:
    return steps * (1 / _STEPS) * unit


@inline
def rounded_n(n: Lanes, noise: Lanes) -> Lanes:
    """Return n as the upper half of a float64 can hold it."""
    later_digits = noise * 2.0**24 - floor(noise * 2.0**24)
    step = upper_half_step(n + 1e-290)
    return floor(n / step + later_digits) * step
