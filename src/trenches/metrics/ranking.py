"""The area under the ROC curve, in bounded memory."""

import functools
import math

import numpy as np

from trenches.jit import kernel
from trenches.jit.machine import prefetch, unsigned

_BINS = 2**17
_EXACT_ROWS = 2**16
_FINEST = -40
_GROUPS = 20
_AHEAD = 32


class Ranking:
    """Keeps rows while they are few, then a histogram of log-odds whose bins widen with their range."""

    def __init__(self) -> None:
        self._held: list[tuple[np.ndarray, ...]] = []
        self._rows = 0
        self._counts: np.ndarray | None = None
        self._low, self._high, self._power = math.inf, -math.inf, _FINEST

    def add(
        self, predicted: np.ndarray, log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> None:
        vars(self).pop("_ranks", None)
        self._held.append((predicted, log_odds, labels, weights))
        self._rows += len(labels)
        while self._rows > _EXACT_ROWS and self._held:
            self._count(*self._held.pop(0)[1:])

    def auc_loss(self) -> float | None:
        return auc_loss(*self._ranks[1:])

    def reliability(self) -> np.ndarray:
        predicted, unclicked, clicked = self._ranks
        return reliability(predicted, unclicked + clicked, clicked)

    @functools.cached_property
    def _ranks(self) -> tuple[np.ndarray, ...]:
        """The probabilities in rising order, and the weight of non-clicks and of clicks at each."""
        if self._counts is not None:
            bins = self._bins()
            counts = self._counts.take(bins & (_BINS - 1), axis=0)
            return 1 / (1 + np.exp(-(bins + 0.5) * 2.0**self._power)), *counts.T
        predicted, _, labels, weights = np.hstack([np.empty((4, 0)), *self._held])
        distinct, ranks = np.unique(predicted, return_inverse=True)
        return distinct, *(np.bincount(ranks, weights * y) for y in (1 - labels, labels))

    def _bins(self) -> np.ndarray:
        """Return the numbers of the bins in use. A bin is stored at its number modulo `_BINS`."""
        return np.arange(self._bin(self._low), self._bin(self._high) + 1)

    def _bin(self, log_odds: float) -> int:
        return math.floor(math.ldexp(log_odds, -self._power))

    def _count(self, log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        if len(labels):
            counts = self._widened(log_odds.min(), log_odds.max())
            _add_to_bins(log_odds, labels, weights, 2.0**-self._power, counts.ravel())

    def _widened(self, low: float, high: float) -> np.ndarray:
        """Return the histogram, with its bins merged as needed to cover `low` to `high` too."""
        old, old_power = self._counts, self._power
        old_range = (self._bin(self._low), self._bin(self._high) + 1) if old is not None else (0, 0)
        self._low, self._high = min(self._low, low), max(self._high, high)
        while self._bin(self._high) - self._bin(self._low) >= _BINS:
            self._power += 1
        if old is not None and self._power == old_power:
            return old
        self._counts = np.zeros((_BINS, 2))
        if old is not None:
            bins = np.arange(*old_range)
            merged = (bins >> (self._power - old_power)) & (_BINS - 1)
            for label in range(2):
                self._counts[:, label] = np.bincount(merged, old[bins & (_BINS - 1), label], _BINS)
        return self._counts


@kernel
def _add_to_bins(
    log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray, scale: float, counts: np.ndarray
) -> None:
    for row in range(len(labels)):
        ahead = log_odds[unsigned(min(row + _AHEAD, len(labels) - 1))]
        prefetch(counts, 16 * (int(ahead * scale) & (_BINS - 1)))
        at = math.floor(log_odds[row] * scale) & (_BINS - 1)
        counts[unsigned(2 * at + (labels[row] > 0))] += weights[row]


def auc_loss(unclicked: np.ndarray, clicked: np.ndarray) -> float | None:
    """Return 1 - AUC, given each class's weight at each rank, lowest first. A tie counts as half."""
    pairs = unclicked.sum() * clicked.sum()
    return float((unclicked * (clicked.cumsum() - clicked / 2)).sum() / pairs) if pairs else None


def reliability(predicted: np.ndarray, weights: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """Return predicted rate, observed rate and weight for equal groups of the sorted predictions."""
    group = ((weights.cumsum() - weights / 2) * _GROUPS / (weights.sum() or 1)).astype(np.int64)
    sums = np.array([np.bincount(group, each) for each in (predicted * weights, clicks, weights)])
    sums = sums[:, sums[2] > 0]
    return np.array([sums[0] / sums[2], sums[1] / sums[2], sums[2]])
