"""What all variants of a table share about a feature: its clicks, non-clicks and sightings."""

import numpy as np
from numpy import uint64

from trenches.cells.coded_rows import CodedRows
from trenches.engine.table.table import Layout
from trenches.jit import inline, kernel
from trenches.jit.memory import pooled

_BASE = 1.09
LEVELS = (_BASE ** np.arange(256) - 1) / (_BASE - 1)
"""What each value of an 8-bit Morris counter stands for: up to 39 billion."""

SIGHTINGS: Layout = [("sightings", "<u4")]
_MOST_SIGHTINGS = 2**32 - 1
_LABELS = "non_clicks", "clicks"


def layout(precision: str) -> Layout:
    return [(name, "<u1" if precision == "q2.13" else "<f8") for name in _LABELS]


def n_of(records: np.ndarray) -> np.ndarray:
    """Return the n that each record's counts give."""
    non_clicks, clicks = (records[name] for name in _LABELS)
    if clicks.dtype == np.uint8:
        non_clicks, clicks = LEVELS[non_clicks], LEVELS[clicks]
    return clicks * non_clicks / np.maximum(clicks + non_clicks, 1e-300)


def count_labels(
    records: np.ndarray,
    features: CodedRows,
    labels: np.ndarray,
    weights: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    """Count the rows, and return the n of each of their features after its row.

    With `noise` to round by, the counters are Morris counters.
    """
    counts, out = np.empty((len(records), 2)), pooled(len(features.codes), np.float64)
    counts[:, 0], counts[:, 1] = (records[name] for name in _LABELS)
    _count_labels(counts, features, labels, weights, noise, out)
    records[_LABELS[0]], records[_LABELS[1]] = counts.T
    return out


def count_sightings(records: np.ndarray, features: CodedRows, weights: np.ndarray) -> np.ndarray:
    """Count the rows, and return how often each of their features has been seen, with its row."""
    counts, out = records["sightings"].astype(np.float64), pooled(len(features.codes), np.float64)
    _count_sightings(counts, features, weights, out)
    records["sightings"] = counts
    return out


@inline
def _raised_level(level: int, weight: float, noise: float) -> int:
    """Round the sum at random to a level on either side of it, which has no bias."""
    wanted = LEVELS[uint64(level)] + weight
    while level < 254 and LEVELS[uint64(level + 1)] <= wanted:
        level += 1
    if level < 255:
        below, above = LEVELS[uint64(level)], LEVELS[uint64(level + 1)]
        level += noise * (above - below) < wanted - below
    return level


@kernel
def _count_labels(
    counts: np.ndarray,
    features: CodedRows,
    labels: np.ndarray,
    weights: np.ndarray,
    noise: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(labels)):
        label = uint64(labels[row])
        for i in range(uint64(features.offsets[row]), uint64(features.offsets[row + 1])):
            code = features.codes[i]
            own, other = counts[code, label], counts[code, label ^ uint64(1)]
            if code:
                own = (
                    _raised_level(int(own), weights[row], noise[i])
                    if len(noise)
                    else own + weights[row]
                )
                counts[code, label] = own
            if len(noise):
                own, other = LEVELS[uint64(int(own))], LEVELS[uint64(int(other))]
            out[i] = own * other / max(own + other, 1e-300)


@kernel
def _count_sightings(
    counts: np.ndarray, features: CodedRows, weights: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(weights)):
        for i in range(uint64(features.offsets[row]), uint64(features.offsets[row + 1])):
            code = features.codes[i]
            counts[code] += code != 0 and weights[row] > 0 and counts[code] < _MOST_SIGHTINGS
            out[i] = counts[code]
