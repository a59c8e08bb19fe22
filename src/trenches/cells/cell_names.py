"""Names the features of coded cells, as in `country=FR`. Few are ever asked for."""

import dataclasses
import math

import numpy as np
import pyarrow as pa

from trenches.cells import cell_kernels
from trenches.cells.cell_keys import BUCKET, INTEGER_CATEGORY, Quantities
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
    quantities: Quantities

    def __call__(self, codes: np.ndarray) -> pa.Array:
        signals, entries = self.signals[codes], self.entries[codes]
        kinds = self.kinds[signals]
        numbers = self.numbers[entries] if len(self.numbers) else np.zeros(len(codes))
        is_bucket = kinds == BUCKET
        integers = np.flatnonzero(kinds == INTEGER_CATEGORY)
        if len(integers):
            fractions = np.empty(len(integers))
            cell_kernels.parse_fractions(self._cells(entries[integers]), 0, fractions)
            numbers[integers], is_bucket[integers] = fractions, ~np.isnan(fractions)
        # A quantity's text is no part of its name.
        cells = self._cells(entries * ((kinds < BUCKET) & ~is_bucket))
        names = canonical_texts(cells, 0, self.prefixes.rows(signals))
        if not is_bucket.any():
            return names
        import pyarrow.compute as pc

        ranges, (per_octave, edges, *_) = np.full(len(codes), "", object), self.quantities
        for place in np.flatnonzero(is_bucket):
            ranges[place] = bucket_range(numbers[place], per_octave, edges[signals[place]])
        return pc.binary_join_element_wise(names, pa.array(ranges.tolist(), pa.string()), "")

    def _cells(self, entries: np.ndarray) -> Grid:
        return Grid(read_only(self.text), read_only(self.ends), entries, 0)


def bucket_ends(number: float, per_octave: int) -> tuple[float, float]:
    """Return the lower and the upper end of the step within an octave that a number lies in."""
    half, exponent = math.frexp(abs(number))
    step = int((2 * half - 1) * 2**52) * per_octave >> 52
    near, far = ((1 + s / per_octave) * 2.0 ** (exponent - 1) for s in (step, step + 1))
    return (near, far) if number > 0 else (-far, -near)


def bucket_range(number: float, per_octave: int, edges: np.ndarray) -> str:
    """Return the range of numbers that share a bucket with this one, as in `[3, 4)`."""
    if not math.isfinite(number):
        return "(no number)"
    if abs(number) < np.finfo(float).tiny:
        return "0"
    low, high = bucket_ends(number, per_octave)
    start, end = (f"[{low:.8g}", f"{high:.8g})") if number > 0 else (f"({low:.8g}", f"{high:.8g}]")
    below = np.searchsorted(edges, number, "right")
    if below and edges[below - 1] > low:
        start = f"[{edges[below - 1]:.15g}"
    if below < len(edges) and edges[below] <= high:
        end = f"{edges[below]:.15g})"
    return f"{start}, {end}"
