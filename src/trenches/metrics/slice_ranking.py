"""AucLoss for each slice and variant, in bounded memory.

Rows are held, which is exact, until there are too many. Then the heaviest slices move to histograms,
each with bins that crowd around its own log-odds.
"""

import numpy as np
from numpy import uint64

from trenches.jit import inline, kernel
from trenches.jit.machine import prefetch
from trenches.metrics.heaviest import OTHER

_HELD_NUMBERS = 2**20
_ROWS_FOR_HISTOGRAM = 4096
_MOST_BINS, _FEWEST_BINS = 4096, 16
_HISTOGRAM_BYTES = 2**25
_NARROWEST = 0.05
_NONE = -1
_AHEAD = 32


class SliceRanking:
    """A row's weight is negative here if it is not a click."""

    def __init__(self, variants: int, most_slots: int) -> None:
        self._most_held = _HELD_NUMBERS // (variants + 2)
        self._held = [(np.empty(0, np.int64), np.empty((0, variants)), np.empty(0))]
        self._rows = 0
        self._since = np.zeros(most_slots, np.int64)
        """The held rows before this one belong to the slot's earlier owners."""
        self._places = np.full(most_slots, _NONE)
        self._counts = np.zeros((0, variants, _MOST_BINS, 2))
        self._scales = np.zeros((0, variants, 2))
        """The middle of each histogram's log-odds, and their spread."""

    def add(self, slots: np.ndarray, log_odds: np.ndarray, weights: np.ndarray) -> None:
        self._take(slots, log_odds, weights)
        if self._rows > self._most_held:
            rows = self._release()
            self._open_histograms(*rows[:2])
            self._take(*rows)

    def fold(self, slots: np.ndarray) -> None:
        self._since[slots] = self._rows
        for place in self._places[slots][self._places[slots] != _NONE]:
            if self._places[OTHER] == _NONE:
                self._places[OTHER] = place
            else:
                _merge(place, self._places[OTHER], self._scales, self._counts)
        self._places[slots] = _NONE

    def auc_losses(self, slots: np.ndarray) -> np.ndarray:
        """By slice and variant; NaN where there is only one class."""
        self._take(*self._release())
        held_slots, log_odds, weights = self._joined()
        with np.errstate(divide="ignore", invalid="ignore"):
            found = np.transpose(
                [_exact(held_slots, each, weights, len(self._places)) for each in log_odds.T]
            )
            unclicked, clicked = self._counts[..., 0], self._counts[..., 1]
            wrong = (unclicked * (clicked.cumsum(-1) - clicked / 2)).sum(-1)
            counted = np.flatnonzero(self._places != _NONE)
            found[counted] = (wrong / (unclicked.sum(-1) * clicked.sum(-1)))[self._places[counted]]
        return found[slots]

    def _take(self, slots: np.ndarray, log_odds: np.ndarray, weights: np.ndarray) -> None:
        left, count = np.arange(len(slots)), len(slots)
        if len(self._counts) and count:
            cells, scales, bins = (
                np.empty(log_odds.T.shape, np.int64),
                self._scales.ravel(),
                self._counts.shape[2],
            )
            count = _find_cells(slots, log_odds, weights, self._places, scales, bins, cells, left)
            _add_to_cells(cells, weights, self._counts.reshape(-1))
        if count:
            self._held.append((slots[left[:count]], log_odds[left[:count]], weights[left[:count]]))
            self._rows += count

    def _joined(self) -> list[np.ndarray]:
        return [np.concatenate(parts) for parts in zip(*self._held, strict=True)]

    def _release(self) -> list[np.ndarray]:
        slots, *others = self._joined()
        slots[np.arange(len(slots)) < self._since[slots]] = OTHER
        self._held, self._rows, self._since[:] = self._held[:1], 0, 0
        return [slots, *others]

    def _open_histograms(self, slots: np.ndarray, log_odds: np.ndarray) -> None:
        rows = np.bincount(slots, minlength=len(self._places)) * (self._places == _NONE)
        order = np.argsort(rows)
        stays = (rows[order].cumsum() <= self._most_held // 2) & (rows[order] < _ROWS_FOR_HISTOGRAM)
        new, old = order[~stays], np.flatnonzero(self._places != _NONE)

        def means(values: np.ndarray) -> np.ndarray:
            sums = [np.bincount(slots, each, len(rows))[new] for each in values.T]
            return np.transpose(sums) / rows[new, None]

        middles = means(log_odds)
        spreads = 2 * np.sqrt(np.maximum(means(log_odds**2) - middles**2, _NARROWEST**2))
        counts, total = self._counts[self._places[old]], len(old) + len(new)
        while counts.shape[2] > max(
            _FEWEST_BINS, _HISTOGRAM_BYTES // (16 * total * counts.shape[1])
        ):
            counts = counts[:, :, 0::2] + counts[:, :, 1::2]
        self._counts = np.concatenate([counts, np.zeros((len(new), *counts.shape[1:]))])
        scales = np.stack([middles, spreads], -1)
        self._scales = np.concatenate([self._scales[self._places[old]], scales])
        self._places[np.concatenate([old, new])] = np.arange(total)


def _exact(slots: np.ndarray, log_odds: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    order = np.argsort(log_odds)
    order = order[np.argsort(slots[order].astype(np.uint16), kind="stable")]
    sums = np.zeros((size, 3))
    _count_wrong_pairs(slots[order], log_odds[order], weights[order], sums)
    return sums[:, 2] / (sums[:, 0] * sums[:, 1])


@kernel
def _count_wrong_pairs(
    slots: np.ndarray, log_odds: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """From sorted rows, each slot's non-clicks, clicks and wrong pairs. A tie counts as half."""
    unclicked = clicked = 0.0
    for row in range(len(slots)):
        unclicked, clicked = unclicked + max(-weights[row], 0.0), clicked + max(weights[row], 0.0)
        slot, is_last = slots[row], row + 1 == len(slots)
        if is_last or slots[row + 1] != slot or log_odds[row + 1] != log_odds[row]:
            sums[slot, 2] += unclicked * (sums[slot, 1] + clicked / 2)
            sums[slot, 0] += unclicked
            sums[slot, 1] += clicked
            unclicked = clicked = 0.0


@inline
def _bin(log_odds: float, middle: float, spread: float, bins: int) -> int:
    away = log_odds - middle
    return min(int(0.5 * bins * (1 + away / (spread + abs(away)))), bins - 1)


@kernel
def _find_cells(
    slots: np.ndarray,
    log_odds: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    scales: np.ndarray,
    bins: int,
    cells: np.ndarray,
    left: np.ndarray,
) -> int:
    """Each row's cell for each variant. Lists the rows whose slice has no histogram."""
    count, variants = 0, len(cells)
    for row in range(len(slots)):
        left[uint64(count)] = row
        count += places[uint64(slots[row])] == _NONE
    for v in range(variants):
        for row in range(len(slots)):
            place = places[uint64(slots[row])]
            at = max(place, 0) * variants + v
            middle, spread = scales[uint64(2 * at)], scales[uint64(2 * at + 1)]
            cell = 2 * (at * bins + _bin(log_odds[row, v], middle, spread, bins)) + (
                weights[row] > 0
            )
            cells[v, row] = _NONE if place == _NONE else cell
    return count


@kernel
def _add_to_cells(cells: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    for v in range(len(cells)):
        for row in range(len(weights)):
            prefetch(counts, 8 * cells[v, uint64(min(row + _AHEAD, len(weights) - 1))])
            counts[uint64(max(cells[v, row], 0))] += abs(weights[row]) * (cells[v, row] != _NONE)


@kernel
def _merge(source: int, target: int, scales: np.ndarray, counts: np.ndarray) -> None:
    bins = counts.shape[2]
    for v in range(counts.shape[1]):
        for i in range(bins):
            share = (2 * i + 1) / bins - 1
            middle = scales[source, v, 0] + scales[source, v, 1] * share / (1 - abs(share))
            at = _bin(middle, scales[target, v, 0], scales[target, v, 1], bins)
            for label in range(2):
                counts[target, v, at, label] += counts[source, v, i, label]
