"""Numbers the buckets of `docs/keys.md` in the order of their values.

Zero is bucket 0. Any other is (the exponent's bits * buckets_per_octave + the step), with its sign.
To that is added how many of the column's edges the value has reached.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from trenches.jit import kernel
from trenches.keys.feature_keys import USUAL_PER_OCTAVE, bucket_key

EXPONENTS, BIAS, FRACTION_BITS = 2047, 1023, 52


def numbers_of(values: np.ndarray, per_octave: int | None, edges: tuple[float, ...]) -> np.ndarray:
    steps = per_octave or USUAL_PER_OCTAVE
    exponents, fractions = np.divmod(np.abs(values).view(np.int64), 2**FRACTION_BITS)
    sizes = np.where(exponents, exponents * steps + (fractions * steps >> FRACTION_BITS), 0)
    return np.where(values < 0, -sizes, sizes) + np.searchsorted(edges, values, "right")


def every_bucket(per_octave: int | None, edges: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the buckets' numbers, in rising order, and a value from within each."""
    steps = per_octave or USUAL_PER_OCTAVE
    exponents, places = np.divmod(np.arange(steps, EXPONENTS * steps), steps)
    middles = np.ldexp(1 + (places + 0.5) / steps, exponents - BIAS)
    values = np.r_[-middles, 0, middles, edges, np.nextafter(edges, -np.inf)]
    numbers, firsts = np.unique(numbers_of(values, steps, edges), return_index=True)
    return numbers, values[firsts]


class KeyedBuckets(NamedTuple):
    """All of one column's buckets, in the order of their keys."""

    keys: np.ndarray
    numbers: np.ndarray
    starts: np.ndarray
    """Where each starts: at its edge, or else at its end that is nearer to 0."""
    by_start: np.ndarray

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def of(seed: np.uint64, edges: tuple[float, ...], per_octave: int | None) -> "KeyedBuckets":
        steps, (numbers, values) = per_octave or USUAL_PER_OCTAVE, every_bucket(per_octave, edges)
        keys, edges_below = (
            np.empty(len(values), np.uint64),
            np.searchsorted(edges, values, "right"),
        )
        _key_buckets(seed, steps, values, edges_below, keys)
        halves, exponents = np.frexp(values)
        starts = np.ldexp(np.trunc(halves * 2 * steps) / (2 * steps), exponents)
        starts = np.maximum(starts, np.array([-np.inf, *edges])[edges_below])
        order = np.argsort(keys)
        return KeyedBuckets(keys[order], numbers[order], starts[order], np.argsort(starts[order]))

    def places(self, keys: np.ndarray) -> np.ndarray:
        return np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)

    def keys_of(self, starts: Iterable[float]) -> np.ndarray:
        return self.keys[
            self.by_start[np.searchsorted(self.starts, [*starts], sorter=self.by_start)]
        ]


@kernel
def _key_buckets(
    seed: np.uint64, per_octave: int, values: np.ndarray, edges_below: np.ndarray, keys: np.ndarray
) -> None:
    for i in range(len(values)):
        keys[i] = bucket_key(seed, values[i], per_octave, edges_below[i])
