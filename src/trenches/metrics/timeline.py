"""LogLoss over the course of a run, in ranges of rows that double in length as rows are added."""

import numpy as np

_MOST_RANGES = 128


class Timeline:
    def __init__(self, variants: int) -> None:
        self._rows, self._length = 0, 64
        self._sums = np.zeros((1 + variants, _MOST_RANGES))

    def add(self, log_losses: np.ndarray, weights: np.ndarray) -> None:
        start, self._rows = self._rows, self._rows + len(weights)
        while self._rows > self._length * _MOST_RANGES:
            halved = self._sums[:, 0::2] + self._sums[:, 1::2]
            self._sums, self._length = np.hstack([halved, 0 * halved]), 2 * self._length
        for first in range(-(start % self._length), len(weights), self._length):
            part = slice(max(first, 0), first + self._length)
            sums = self._sums[:, (start + first) // self._length]
            sums[0] += weights[part].sum()
            sums[1:] += np.einsum("vr,r->v", log_losses[:, part], weights[part])

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the last row of each range, and each variant's LogLoss in that range."""
        used = np.flatnonzero(self._sums[0])
        ends = np.minimum((used + 1) * self._length, self._rows)
        return ends, self._sums[1:, used] / self._sums[0, used]
