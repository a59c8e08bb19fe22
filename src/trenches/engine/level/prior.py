"""The click rate so far, from which a variant with `prior` starts every prediction."""

import dataclasses
import math

import numpy as np


@dataclasses.dataclass
class Prior:
    clicks: float = 0.0
    rows: float = 0.0
    """Both are weighted."""

    @property
    def log_odds(self) -> float:
        return math.log((self.clicks + 0.5) / (self.rows - self.clicks + 0.5))

    def learn(
        self, labels: np.ndarray, weights: np.ndarray, initial: np.ndarray | None = None
    ) -> np.ndarray:
        """Count some rows, and return the log-odds from before each."""
        if initial is not None:
            # Only what the initial log-odds leave unexplained counts (Mantel and Haenszel, 1959).
            weights = weights * (1 + np.tanh(initial / 2) * (1 - 2 * labels))
        clicks = np.concatenate([[self.clicks], labels * weights]).cumsum()
        rows = np.concatenate([[self.rows], weights]).cumsum()
        self.clicks, self.rows = float(clicks[-1]), float(rows[-1])
        return np.log((clicks[:-1] + 0.5) / (rows[:-1] - clicks[:-1] + 0.5))

    def add(self, other: "Prior") -> None:
        self.clicks += other.clicks
        self.rows += other.rows

    def learn_one(self, label: float, weight: float) -> float:
        """Do as `learn` does for one row, to the last bit."""
        before = np.log((self.clicks + 0.5) / (self.rows - self.clicks + 0.5))
        self.clicks += label * weight
        self.rows += weight
        return before
