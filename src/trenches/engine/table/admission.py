"""Decides at which row each new feature enters the table, where not all enter at once."""

import numpy as np

from trenches.engine.table.bloom import Bloom, Filters
from trenches.jit import kernel
from trenches.jit.machine import signed

_NO_FILTERS = Filters(np.empty(0, np.uint64), np.zeros(1, np.int64), 0, 1, np.ones(2, np.int64))


def admitted_codes(
    codes: np.ndarray, keys: np.ndarray, is_in: np.ndarray, wanted: np.ndarray, bloom: Bloom | None
) -> np.ndarray:
    """Return the rows' codes, with 0 for a feature that is not in the table by its row.

    A new feature enters at a sighting that is `wanted`, if the `bloom` filters have seen it often
    enough. `is_in` says by code which features the table holds, and is brought up to date.
    """
    out, done = np.empty_like(codes), 0
    while True:
        done = _admit(
            codes, keys, is_in, wanted, bloom.filters if bloom else _NO_FILTERS, done, out
        )
        if bloom is None or done == len(out):
            return out
        bloom.roll()


@kernel
def _admit(
    codes: np.ndarray,
    keys: np.ndarray,
    is_in: np.ndarray,
    wanted: np.ndarray,
    filters: Filters,
    start: int,
    out: np.ndarray,
) -> int:
    """Return how far it came: it stops where the filters are full."""
    for i in range(np.uint64(start), np.uint64(len(out))):
        code = codes[i]
        if not is_in[code] and wanted[i]:
            if filters.is_full():
                return signed(i)
            is_in[code] = filters.admits(keys[code])
        out[i] = code if is_in[code] else 0
    return len(out)
