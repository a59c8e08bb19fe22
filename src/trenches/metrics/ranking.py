"""The area under the ROC curve, in bounded memory."""

import math

import numpy as np

_BINS = 2**17
_EXACT_ROWS = 2**16
_FINEST = -40
_GROUPS = 20


class Ranking:
    """Exact for few rows. Beyond that, a histogram of log-odds whose bins widen as the range does."""

    def __init__(self) -> None:
        self._held: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._rows = 0
        self._counts: np.ndarray | None = None
        self._low, self._high, self._power = math.inf, -math.inf, _FINEST

    def add(self, probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        self._held.append((probabilities, labels, weights))
        self._rows += len(labels)
        if self._rows > _EXACT_ROWS:
            self._count(*self._joined())
            self._held = []

    def auc_loss(self) -> float | None:
        return auc_loss(*self._ranks()[1:])

    def reliability(self) -> np.ndarray:
        predicted, unclicked, clicked = self._ranks()
        return reliability(predicted, unclicked + clicked, clicked)

    def _ranks(self) -> tuple[np.ndarray, ...]:
        """Rising probabilities, with the weight of non-clicks and of clicks at each."""
        if self._counts is not None:
            bins = self._bins()
            return 1 / (1 + np.exp(-(bins + 0.5) * 2.0**self._power)), *self._counts[bins % _BINS].T
        probabilities, labels, weights = self._joined() if self._rows else np.empty((3, 0))
        distinct, ranks = np.unique(probabilities, return_inverse=True)
        return distinct, *(np.bincount(ranks, weights * y) for y in (1 - labels, labels))

    def _joined(self) -> list[np.ndarray]:
        return [np.concatenate(parts) for parts in zip(*self._held, strict=True)]

    def _bins(self) -> np.ndarray:
        """The numbers of the bins in use, which wrap around the array."""
        return np.arange(self._bin(self._low), self._bin(self._high) + 1)

    def _bin(self, log_odds: float) -> int:
        return math.floor(math.ldexp(log_odds, -self._power))

    def _count(self, probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        if len(labels):
            log_odds = np.log(probabilities / (1 - probabilities))
            counts = self._widened(log_odds.min(), log_odds.max())
            bins = np.floor(log_odds * 2.0**-self._power).astype(np.int64) & (_BINS - 1)
            np.add.at(counts.reshape(-1), 2 * bins + labels.astype(np.int64), weights)

    def _widened(self, low: float, high: float) -> np.ndarray:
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
            np.add.at(self._counts, (bins >> (self._power - old_power)) % _BINS, old[bins % _BINS])
        return self._counts


def auc_loss(unclicked: np.ndarray, clicked: np.ndarray) -> float | None:
    """From the weight of each class at each rank, lowest first. A tie counts as half."""
    pairs = unclicked.sum() * clicked.sum()
    return float((unclicked * (clicked.cumsum() - clicked / 2)).sum() / pairs) if pairs else None


def reliability(predicted: np.ndarray, weights: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """From rising predictions: predicted rate, observed rate and weight, in groups of like weight."""
    group = ((weights.cumsum() - weights / 2) * _GROUPS / (weights.sum() or 1)).astype(np.int64)
    sums = np.array([np.bincount(group, each) for each in (predicted * weights, clicks, weights)])
    sums = sums[:, sums[2] > 0]
    return np.array([sums[0] / sums[2], sums[1] / sums[2], sums[2]])
