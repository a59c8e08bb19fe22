"""LogLoss, AucLoss, SquaredError and the click ratio, all weighted."""

import dataclasses
import math

import numpy as np

from trenches.metrics.ranking import Ranking

_SUREST = 1e-15


def probabilities(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))


def logit(predicted: np.ndarray) -> np.ndarray:
    return np.log(predicted / (1 - predicted))


def log_losses(predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    clipped = np.clip(predicted, _SUREST, 1 - _SUREST)
    return -np.log(np.abs(1 - labels - clipped))


@dataclasses.dataclass(frozen=True)
class Metrics:
    """Each is None where it is undefined."""

    log_loss: float | None
    auc_loss: float | None
    squared_error: float | None
    click_ratio: float | None


class Losses:
    def __init__(self) -> None:
        self.rows = self.clicked_rows = 0
        self.weight = self.clicks = self.log_loss = 0.0
        self._squared_error = self._predicted = 0.0
        self.ranking = Ranking()

    def add(self, predicted: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Returns each row's LogLoss."""
        losses = log_losses(predicted, labels)
        self.rows += len(labels)
        self.clicked_rows += int(labels.sum())
        self.weight += float(weights.sum())
        self.clicks += float((weights * labels).sum())
        self.log_loss += float((weights * losses).sum())
        self._squared_error += float((weights * (predicted - labels) ** 2).sum())
        self._predicted += float((weights * predicted).sum())
        self.ranking.add(predicted, labels, weights)
        return losses

    def metrics(self) -> Metrics:
        return Metrics(
            log_loss=ratio(self.log_loss, self.weight),
            auc_loss=self.ranking.auc_loss(),
            squared_error=ratio(self._squared_error, self.weight),
            click_ratio=ratio(self._predicted, self.clicks),
        )

    def baseline(self) -> float | None:
        """The LogLoss of always predicting the mean."""
        rate = ratio(self.clicks, self.weight)
        return None if rate is None else sum(-p * math.log(p) for p in (rate, 1 - rate) if p > 0)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
