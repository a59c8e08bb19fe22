"""Names the features of cells, as in `country=FR`. Few are ever asked for."""

import math

import numpy as np
import pyarrow as pa

from trenches.features.cells import cell_kernels
from trenches.features.cells.cell_keys import BUCKET, INTEGER_CATEGORY, KeyRules
from trenches.features.cells.parsing import canonical_texts
from trenches.features.cells.rows import in_groups
from trenches.jit.text import Grid


def names_of(rules: KeyRules, prefixes: Grid, signals: np.ndarray, cells: Grid) -> pa.Array:
    """Return the name of the feature that each cell gives under its signal."""
    kinds, numbers = rules.kinds[signals], np.empty(len(signals))
    is_quantity, integers = kinds >= BUCKET, np.flatnonzero(kinds == INTEGER_CATEGORY)
    if len(integers):
        cell_kernels.parse_fractions(cells.rows(integers), 0, numbers[: len(integers)])
        is_quantity[integers] = ~np.isnan(numbers[: len(integers)])

    def names_in(of_quantities: int, own: np.ndarray) -> pa.Array:
        if not of_quantities:
            return canonical_texts(cells.rows(own), 0, prefixes.rows(signals[own]))
        cell_kernels.parse_numbers(cells.rows(own), 0, numbers[: len(own)])
        names = []
        for signal, number in zip(signals[own].tolist(), numbers.tolist(), strict=False):
            name = str(prefixes.data[slice(*prefixes.span(signal, 0))].data, "utf-8")
            if rules.kinds[signal] <= BUCKET:
                name += bucket_range(number, rules.per_octave, rules.edges[signal])
            names.append(name)
        return pa.array(names, pa.string())

    return in_groups(is_quantity.view(np.int8), names_in)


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
