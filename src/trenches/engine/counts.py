"""What all variants of a table share about a feature: its clicks, non-clicks and sightings."""

import numpy as np
from numpy import uint64

from trenches.engine.vocabulary.table import Found, Layout
from trenches.jit import inline, kernel
from trenches.jit.machine import prefetch
from trenches.jit.memory import pooled

_BASE = 1.09
LEVELS = (_BASE ** np.arange(256) - 1) / (_BASE - 1)
"""What each value of an 8-bit Morris counter stands for: up to 39 billion."""
SIGHTINGS: Layout = [("sightings", "<u4")]

_MOST_SIGHTINGS = 2**32 - 1
_AHEAD = uint64(64)
_LABELS = "non_clicks", "clicks"


def layout(precision: str) -> Layout:
    return [(name, "<u1" if precision == "q2.13" else "<f8") for name in _LABELS]


def n_of(found: Found) -> np.ndarray:
    """Return the n that each key's counts give."""
    out = pooled(len(found.ids), np.float64)
    _read_n(_counts_of(found), found.ids, out)
    return out


def count_labels(
    found: Found, offsets: np.ndarray, labels: np.ndarray, weights: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Count the rows, and return the n of each of their features before its row, and after it.

    Morris counters need `noise` to round by.
    """
    out = pooled(2 * len(found.ids), np.float64).reshape(2, -1)
    _count_labels(_counts_of(found), offsets, found.ids, labels, weights, noise, out)
    return out


def count_sightings(found: Found, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Count the rows, and return how often each of their features has been seen, with its row."""
    out = pooled(len(found.ids), np.float64)
    _count_sightings(found.table.column("sightings"), offsets, found.ids, weights, out)
    return out


def _counts_of(found: Found) -> np.ndarray:
    """Return the counts by id and label."""
    records = found.table.records(_LABELS[0])
    return records if records.shape[1] == len(_LABELS) else records.view(np.float64)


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


@inline
def _n_from(counts: np.ndarray, number: int) -> float:
    others, clicks = float(counts[number, 0]), float(counts[number, 1])
    if counts.itemsize == 1:
        others, clicks = LEVELS[uint64(int(others))], LEVELS[uint64(int(clicks))]
    return clicks * others / max(clicks + others, 1e-300)


@kernel
def _read_n(counts: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(ids)):
        out[i] = _n_from(counts, ids[i])


@kernel
def _count_labels(
    counts: np.ndarray,
    offsets: np.ndarray,
    ids: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    noise: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(labels)):
        label = uint64(labels[row])
        for i in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            prefetch(counts, 2 * counts.itemsize * ids[min(i + _AHEAD, uint64(len(ids) - 1))])
            number = ids[i]
            out[0, i], own = _n_from(counts, number), counts[number, label]
            if number and counts.itemsize == 1:
                counts[number, label] = _raised_level(int(own), weights[row], noise[i])
            elif number:
                counts[number, label] = own + weights[row]
            out[1, i] = _n_from(counts, number)


@kernel
def _count_sightings(
    counts: np.ndarray, offsets: np.ndarray, ids: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(weights)):
        for i in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            number = ids[i]
            counts[number] += number != 0 and weights[row] > 0 and counts[number] < _MOST_SIGHTINGS
            out[i] = counts[number]
