"""The LogLoss of the most recent rows."""

from collections import deque

import numpy as np

from trenches.metrics.losses import ratio


class Window:
    def __init__(self, size: int) -> None:
        self._size, self._rows = size, 0
        self._parts: deque[tuple[np.ndarray, np.ndarray]] = deque()

    def add(self, losses: np.ndarray, weights: np.ndarray) -> None:
        self._parts.append((losses, weights))
        self._rows += len(losses)
        while self._rows - len(self._parts[0][0]) >= self._size:
            self._rows -= len(self._parts.popleft()[0])

    def mean(self) -> float | None:
        if not self._parts:
            return None
        losses, weights = (
            np.concatenate(p)[-self._size :] for p in zip(*list(self._parts), strict=True)
        )
        return ratio(float((losses * weights).sum()), float(weights.sum()))
