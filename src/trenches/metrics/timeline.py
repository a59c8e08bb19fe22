"""LogLoss by rows seen, in stretches that double in length as the rows come."""

import numpy as np

_MOST_STRETCHES = 128


class Timeline:
    def __init__(self, variants: int) -> None:
        self._rows, self._length = 0, 64
        self._sums = np.zeros((1 + variants, _MOST_STRETCHES))

    def add(self, log_losses: np.ndarray, weights: np.ndarray) -> None:
        start, self._rows = self._rows, self._rows + len(weights)
        while self._rows > self._length * _MOST_STRETCHES:
            halved = self._sums[:, 0::2] + self._sums[:, 1::2]
            self._sums, self._length = np.hstack([halved, 0 * halved]), 2 * self._length
        cuts = np.arange(-(start % self._length), len(weights), self._length).clip(0)
        stretches = slice(start // self._length, start // self._length + len(cuts))
        self._sums[0, stretches] += np.add.reduceat(weights, cuts)
        self._sums[1:, stretches] += np.add.reduceat(log_losses * weights, cuts, axis=1)

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """The last row of each stretch, and each variant's LogLoss in it."""
        used = np.flatnonzero(self._sums[0])
        ends = np.minimum((used + 1) * self._length, self._rows)
        return ends, self._sums[1:, used] / self._sums[0, used]
