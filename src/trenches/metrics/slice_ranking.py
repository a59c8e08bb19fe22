"""AucLoss for each slice and variant, in bounded memory.

Rows are buffered, which gives exact results, until there are too many. Then the slices with the most
rows move to histograms. Each histogram's bins are narrowest near that slice's mean log-odds.
"""

from typing import Any, NamedTuple

import numpy as np

from trenches.jit import inline, kernel
from trenches.jit.machine import prefetch, unsigned
from trenches.metrics.heaviest import OTHER
from trenches.metrics.slice_sums import ScoredRows

_BUFFERED_NUMBERS = 2**20
_ROWS_FOR_HISTOGRAM = 4096
_MOST_BINS, _FEWEST_BINS = 4096, 16
_HISTOGRAM_BYTES = 2**25
_MIN_DEVIATION = 0.05
_NONE = -1
_ROWS_IN_STEP = 256


class _Rows(NamedTuple):
    slots: np.ndarray
    log_odds: np.ndarray
    """By variant and row."""
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def empty(cls, variants: int, size: int) -> "_Rows":
        return cls(np.empty(size, np.int32), np.empty((variants, size)), *np.empty((2, size)))


class _Histograms(NamedTuple):
    of_slot: np.ndarray
    """The index of each slot's histogram, or `_NONE`."""
    scales: np.ndarray
    """By histogram and variant: the log-odds of the middle bin, and the spread around it."""
    counts: np.ndarray
    """Weights by histogram, variant, bin and label."""


class SliceRanking:
    def __init__(self, variants: int, most_slots: int) -> None:
        self._variants, self._most_buffered = variants, _BUFFERED_NUMBERS // (variants + 2)
        self._buffer, self._buffered = _Rows.empty(variants, 0), 0
        self._since = np.zeros(most_slots, np.int64)
        """For each slot, its first buffered row. Earlier ones belong to slices evicted from it."""
        self._histograms = _Histograms(
            np.full(most_slots, _NONE),
            np.zeros((0, variants, 2)),
            np.zeros((0, variants, _MOST_BINS, 2)),
        )

    def add(self, slots: np.ndarray, rows: ScoredRows) -> None:
        """Add rows. `slots` is each row's slot."""
        needed = self._buffered + len(slots)
        if needed > len(self._buffer.slots):
            old = self._buffer
            self._buffer = _Rows.empty(self._variants, needed + self._most_buffered)
            for source, target in zip(old, self._buffer, strict=True):
                target[..., : self._buffered] = source[..., : self._buffered]
        self._count(_Rows(slots, rows.log_odds, rows.labels, rows.weights), len(slots))
        if self._buffered > self._most_buffered:
            self._open_histograms(self._moments())
            self._recount()

    def fold(self, slots: np.ndarray) -> None:
        """Move the slots' rows to the slot of all other slices."""
        self._since[slots] = self._buffered
        of_slot, scales, counts = self._histograms
        for index in of_slot[slots][of_slot[slots] != _NONE]:
            if of_slot[OTHER] == _NONE:
                of_slot[OTHER] = index
            else:
                _merge(index, of_slot[OTHER], scales, counts)
                counts[index] = 0
        of_slot[slots] = _NONE

    def auc_losses(self, slots: np.ndarray) -> np.ndarray:
        """Return AucLoss by slice and variant, with NaN where a slice has only one class."""
        self._moments()
        self._recount()
        sums = np.zeros((self._variants, len(self._since), 3))
        for variant, log_odds in enumerate(self._buffer.log_odds):
            order = np.argsort(log_odds[: self._buffered])
            order = order[np.argsort(self._buffer.slots[order].astype(np.uint16), kind="stable")]
            _count_pairs(self._buffer, order, self._histograms, variant, sums[variant])
        unclicked, clicked, misordered = sums[:, slots].T
        with np.errstate(divide="ignore", invalid="ignore"):
            return misordered / (unclicked * clicked)

    def _count(self, rows: _Rows, length: int) -> None:
        cells = np.empty(_ROWS_IN_STEP, np.int64)
        self._buffered = _count_or_buffer(
            rows, length, self._histograms, cells, self._buffer, self._buffered
        )

    def _recount(self) -> None:
        """Move the buffered rows whose slots have histograms into those."""
        length, self._buffered, self._since[:] = self._buffered, 0, 0
        self._count(self._buffer, length)

    def _moments(self) -> np.ndarray:
        moments = np.zeros((len(self._since), self._variants, 3))
        _add_moments(self._buffer, self._buffered, self._since, moments)
        return moments

    def _open_histograms(self, moments: np.ndarray) -> None:
        """Give histograms to the slots with the most buffered rows, to free half of the buffer."""
        rows = np.where(self._histograms.of_slot == _NONE, moments[:, 0, 0], 0).astype(np.int64)
        order = np.argsort(rows)
        fits = rows[order].cumsum() <= self._most_buffered // 2
        new = order[~fits | (rows[order] >= _ROWS_FOR_HISTOGRAM)]
        self._make_room(len(new))
        of_slot, scales, _ = self._histograms
        of_slot[new] = np.flatnonzero(~np.isin(np.arange(len(scales)), of_slot))[: len(new)]
        means, squares = np.moveaxis(moments[new, :, 1:], -1, 0) / rows[new, None]
        spreads = 2 * np.sqrt(np.maximum(squares - means**2, _MIN_DEVIATION**2))
        scales[of_slot[new]] = np.stack([means, spreads], -1)

    def _make_room(self, more: int) -> None:
        """Make room for more histograms, halving the bins of all until they fit the memory limit."""
        of_slot, scales, counts = self._histograms
        total = np.count_nonzero(of_slot != _NONE) + more
        if total <= len(counts):
            return
        old_bins = bins = counts.shape[2]
        while (
            room := _HISTOGRAM_BYTES // (16 * self._variants * bins)
        ) < total and bins > _FEWEST_BINS:
            bins //= 2
        size = max(total, len(counts), min(room, 4 * total))
        larger = np.zeros((size, self._variants, bins, 2))
        # Seen as complex numbers, a bin's two weights are added in one step.
        merged, step = larger[: len(counts)].view(complex), old_bins // bins
        for first in range(step):
            merged += counts.view(complex)[:, :, first::step]
        self._histograms = _Histograms(
            of_slot, np.resize(scales, (size, self._variants, 2)), larger
        )


@inline
def _bin(log_odds: float, middle: float, spread: float, bins: int) -> int:
    away = log_odds - middle
    return min(int(0.5 * bins * (1 + away / (spread + abs(away)))), bins - 1)


@kernel
def _count_or_buffer(
    rows: _Rows, length: int, histograms: _Histograms, cells: np.ndarray, buffer: _Rows, end: int
) -> int:
    """Add each row to its slot's histogram, or else append it to the buffer. Return the new end."""
    of_slot, scales, counts = histograms
    variants, bins = len(rows.log_odds), counts.shape[2]
    for start in range(0, length, _ROWS_IN_STEP):
        size, missed = min(_ROWS_IN_STEP, length - start), 0
        for v in range(variants):
            # Find a step's cells before adding to any, so that their cache misses overlap.
            for i in range(size):
                row = unsigned(start + i)
                index, cell = of_slot[unsigned(rows.slots[row])], _NONE
                if index != _NONE:
                    middle, spread = scales[unsigned(index), v, 0], scales[unsigned(index), v, 1]
                    at = (index * variants + v) * bins + _bin(
                        rows.log_odds[v, row], middle, spread, bins
                    )
                    cell = 2 * at + (rows.labels[row] > 0)
                    prefetch(counts, 8 * cell)
                cells[i] = cell
            for i in range(size):
                if cells[i] != _NONE:
                    counts.flat[unsigned(cells[i])] += rows.weights[unsigned(start + i)]
                elif v == variants - 1:
                    cells[unsigned(missed)] = start + i
                    missed += 1
        for i in range(missed):
            row, to = unsigned(cells[i]), unsigned(end + i)
            buffer.slots[to], buffer.labels[to] = rows.slots[row], rows.labels[row]
            buffer.weights[to] = rows.weights[row]
        for v in range(variants):
            for i in range(missed):
                buffer.log_odds[v, unsigned(end + i)] = rows.log_odds[v, unsigned(cells[i])]
        end += missed
    return end


@kernel
def _add_moments(rows: _Rows, length: int, since: np.ndarray, moments: np.ndarray) -> None:
    """Sum 1, log-odds and its square by slot, first moving evicted slices' rows to OTHER."""
    for v in range(len(rows.log_odds)):
        for row in range(length):
            if row < since[unsigned(rows.slots[row])]:
                rows.slots[row] = OTHER
            slot, log_odds = unsigned(rows.slots[row]), rows.log_odds[v, row]
            moments[slot, v, 0] += 1
            moments[slot, v, 1] += log_odds
            moments[slot, v, 2] += log_odds * log_odds


@inline
def _with_rank(sums: Any, unclicked: float, clicked: float) -> tuple[float, float, float]:
    """Return the non-clicks, clicks and misordered pairs after adding the next higher rank."""
    return sums[0] + unclicked, sums[1] + clicked, sums[2] + unclicked * (sums[1] + clicked / 2)


@kernel
def _count_pairs(
    rows: _Rows, order: np.ndarray, histograms: _Histograms, v: int, sums: np.ndarray
) -> None:
    """Sum each slot's non-clicks, clicks and misordered pairs for one variant. A tie counts as half.

    `order` sorts the buffered rows by slot and log-odds.
    """
    slots, log_odds, unclicked, clicked = rows.slots, rows.log_odds[v], 0.0, 0.0
    for i in range(len(order)):
        row, after = order[i], order[min(i + 1, len(order) - 1)]
        clicked += rows.weights[row] * rows.labels[row]
        unclicked += rows.weights[row] * (1 - rows.labels[row])
        if after == row or slots[after] != slots[row] or log_odds[after] != log_odds[row]:
            own = sums[slots[row]]
            own[0], own[1], own[2] = _with_rank(own, unclicked, clicked)
            unclicked = clicked = 0.0
    for slot in range(len(sums)):
        if histograms.of_slot[slot] != _NONE:
            counts = histograms.counts[histograms.of_slot[slot], v]
            found = 0.0, 0.0, 0.0
            for i in range(len(counts)):
                found = _with_rank(found, counts[i, 0], counts[i, 1])
            sums[slot, 0], sums[slot, 1], sums[slot, 2] = found


@kernel
def _merge(source: int, target: int, scales: np.ndarray, counts: np.ndarray) -> None:
    """Add one histogram to another, each bin at the log-odds of its middle."""
    bins = counts.shape[2]
    for v in range(counts.shape[1]):
        for i in range(bins):
            share = (2 * i + 1) / bins - 1
            middle = scales[source, v, 0] + scales[source, v, 1] * share / (1 - abs(share))
            at = _bin(middle, scales[target, v, 0], scales[target, v, 1], bins)
            for label in range(2):
                counts[target, v, at, label] += counts[source, v, i, label]
