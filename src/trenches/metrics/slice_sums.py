"""Each slice's counts, and its weighted sums of each variant's losses and predictions."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.jit import kernel
from trenches.jit.machine import unsigned

# A slice's sums are these four counts, then LogLoss, SquaredError and prediction for each variant.
ROWS, CLICKS, WEIGHT, CLICK_WEIGHT, LOSSES = range(5)


class ScoredRows(NamedTuple):
    """A batch's rows as the kernels take them. The first three are indexed by variant and row."""

    predicted: np.ndarray
    losses: np.ndarray
    log_odds: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    """How many impressions each stands for, or ABSENT if that is one."""
    draws: np.ndarray
    """The same, where those impressions are independent and not parts of a query."""


def lengthened(array: np.ndarray, length: int) -> np.ndarray:
    """Return the array, extended with zeros and some spare room if it is shorter than `length`."""
    if length <= len(array):
        return array
    shape = (length + length // 8, *array.shape[1:])
    # Arrow's buffers start on a cache line, which makes vector stores faster.
    longer = np.ndarray(shape, array.dtype, pa.allocate_buffer(array.itemsize * math.prod(shape)))
    longer[: len(array)], longer[len(array) :] = array, 0
    return longer


@kernel
def add_sums(
    codes: np.ndarray, slots: np.ndarray, rows: ScoredRows, sums: np.ndarray, row_slots: np.ndarray
) -> None:
    """Add each row to the sums of its slot, `slots[codes[row]]`, and store that in `row_slots`."""
    for v in range(len(rows.predicted)):
        for row in range(len(codes)):
            p, y, w = rows.predicted[v, row], rows.labels[row], rows.weights[row]
            row_slots[row] = slot = slots[unsigned(codes[row])]
            own, loss, at = sums[unsigned(slot)], w * rows.losses[v, row], LOSSES + 3 * v
            if v == 0:
                count = rows.counts[row] if len(rows.counts) else 1.0
                own[ROWS] += count
                own[CLICKS] += count * y
                own[WEIGHT] += w
                own[CLICK_WEIGHT] += w * y
            own[unsigned(at)] += loss
            own[unsigned(at + 1)] += w * (p - y) ** 2
            own[unsigned(at + 2)] += w * p
