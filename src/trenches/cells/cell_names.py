"""Names the features of coded cells, as in `country=FR`. Few are ever asked for."""

import dataclasses
import math

import numpy as np
import pyarrow as pa

from trenches.cells.cell_keys import BUCKET
from trenches.cells.parsing import canonical_texts
from trenches.jit.text import Grid, read_only


@dataclasses.dataclass(slots=True)
class CellNames:
    prefixes: Grid
    """By signal, like `kinds`."""
    signals: np.ndarray
    """By code, like `entries`."""
    entries: np.ndarray
    text: np.ndarray
    """With `ends` and `numbers`, a copy of the distinct cells."""
    ends: np.ndarray
    kinds: np.ndarray
    numbers: np.ndarray
    per_octave: int

    def __call__(self, codes: np.ndarray) -> pa.Array:
        signals, entries = self.signals[codes], self.entries[codes]
        kinds = self.kinds[signals]
        # A quantity's text is no part of its name.
        cells = Grid(read_only(self.text), read_only(self.ends), entries * (kinds < BUCKET), 0)
        names = canonical_texts(cells, 0, self.prefixes.rows(signals))
        if not len(self.numbers):
            return names
        import pyarrow.compute as pc

        ranges, buckets = np.full(len(codes), "", object), np.flatnonzero(kinds == BUCKET)
        ranges[buckets] = [bucket_range(n, self.per_octave) for n in self.numbers[entries[buckets]]]
        return pc.binary_join_element_wise(names, pa.array(ranges.tolist(), pa.string()), "")


def bucket_range(number: float, per_octave: int) -> str:
    """Return the range of numbers that share a bucket with this one, as in `[3, 4)`."""
    if not math.isfinite(number):
        return "(no number)"
    if abs(number) < np.finfo(float).tiny:
        return "0"
    half, exponent = math.frexp(abs(number))
    step = int((2 * half - 1) * 2**52) * per_octave >> 52
    low, high = (f"{(1 + s / per_octave) * 2.0 ** (exponent - 1):.8g}" for s in (step, step + 1))
    return f"[{low}, {high})" if number > 0 else f"(-{high}, -{low}]"
