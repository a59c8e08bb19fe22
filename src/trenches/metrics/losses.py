"""One variant's overall LogLoss, AucLoss, SquaredError and click ratio, all weighted."""

import dataclasses
import math

import numpy as np

from trenches.features.cells.rows import ABSENT
from trenches.jit import kernel
from trenches.metrics.logarithms import as_floats, log_losses, logit
from trenches.metrics.ranking import Ranking

__all__ = ["Losses", "Metrics", "log_losses", "logit", "probabilities", "ratio"]


def probabilities(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))


@dataclasses.dataclass(frozen=True)
class Metrics:
    """The four metrics. Each is None where it is undefined."""

    log_loss: float | None
    auc_loss: float | None
    squared_error: float | None
    click_ratio: float | None


class Losses:
    """Running weighted sums over all rows, from which the metrics are computed."""

    def __init__(self) -> None:
        self.rows = self.clicked_rows = 0
        self.weight = self.clicks = self.log_loss = self.squared_error = self._predicted = 0.0
        self.ranking = Ranking()

    def add(
        self,
        predicted: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        losses: np.ndarray | None = None,
        log_odds: np.ndarray | None = None,
        counts: np.ndarray = ABSENT,
    ) -> None:
        """Add rows, each of which may count as many. Losses and log-odds are computed unless given."""
        predicted, labels, weights = map(as_floats, (predicted, labels, weights))
        losses = log_losses(predicted, labels) if losses is None else losses
        clicked_rows, weight, clicks, loss, error, expected = _sums(
            predicted, losses, labels, weights
        )
        self.rows += round(counts.sum()) if len(counts) else len(labels)
        self.clicked_rows += round((counts * labels).sum() if len(counts) else clicked_rows)
        self.weight += weight
        self.clicks += clicks
        self.log_loss += loss
        self.squared_error += error
        self._predicted += expected
        log_odds = logit(predicted) if log_odds is None else log_odds
        self.ranking.add(predicted, log_odds, labels, weights)

    def metrics(self) -> Metrics:
        return Metrics(
            log_loss=ratio(self.log_loss, self.weight),
            auc_loss=self.ranking.auc_loss(),
            squared_error=ratio(self.squared_error, self.weight),
            click_ratio=ratio(self._predicted, self.clicks),
        )

    def baseline(self) -> float | None:
        """Return the LogLoss of always predicting the mean click rate."""
        rate = ratio(self.clicks, self.weight)
        return None if rate is None else sum(-p * math.log(p) for p in (rate, 1 - rate) if p > 0)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@kernel
def _sums(
    predicted: np.ndarray, losses: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, ...]:
    clicked_rows = weight = clicks = loss = error = expected = 0.0
    for row in range(len(labels)):
        p, y, w = predicted[row], labels[row], weights[row]
        clicked_rows, weight, clicks = clicked_rows + y, weight + w, clicks + w * y
        loss, error, expected = loss + w * losses[row], error + w * (p - y) ** 2, expected + w * p
    return clicked_rows, weight, clicks, loss, error, expected
