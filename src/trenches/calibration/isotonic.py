"""An increasing curve, by weighted isotonic regression.

It is straight in log-odds between its knots, and shifts the log-odds alike beyond each end. A
slice's curve corrects what the overall one gives.
"""

from collections.abc import Sequence

import numpy as np

from trenches.calibration.aggregates import Points
from trenches.metrics.losses import logit, probabilities

Curve = list[list[float]]
"""The log-odds of the knots, before and after."""

_FEWEST_CLICKS, _MOST_KNOTS = 300, 50
_FEWEST_OVERALL_KNOTS = 4
_EDGE = 40.0


def grouped(points: Points, fewest: int = _FEWEST_OVERALL_KNOTS) -> Points:
    """Groups with enough expected clicks that the curve does not follow noise."""
    rates = points.predicted * points.clicks.sum() / points.expected
    sizes = points.weights * np.maximum(rates * (1 - rates), 1e-9)
    count = int(np.clip(sizes.sum() // _FEWEST_CLICKS, fewest, _MOST_KNOTS))
    groups = ((sizes.cumsum() - sizes / 2) * count / sizes.sum()).astype(np.int64)
    return _pooled(points, np.unique(groups, return_index=True)[1])


def _pooled(points: Points, starts: np.ndarray) -> Points:
    parts = points.predicted * points.weights, points.weights, points.clicks
    return Points.of(np.transpose([np.add.reduceat(part, starts) for part in parts]))


def fit(points: Points, fewest_knots: int = _FEWEST_OVERALL_KNOTS) -> Curve:
    from scipy.optimize import isotonic_regression

    groups = grouped(points, fewest_knots)
    blocks = isotonic_regression(groups.clicks / groups.weights, weights=groups.weights).blocks
    # One knot for each level, where steps would give all of its rows the same probability.
    knots = _pooled(groups, blocks[:-1])
    rates = np.clip(knots.clicks / knots.weights, 1e-12, 1 - 1e-12)
    return [logit(knots.predicted).tolist(), logit(rates).tolist()]


def fit_slice(points: Points, overall: Curve) -> Curve:
    corrected = Curves([overall]).apply(points.predicted, np.zeros(len(points.weights), np.int64))
    return fit(points._replace(predicted=corrected), fewest_knots=1)


class Curves:
    """The first is the overall one. They lie end to end, so that one look-up serves all slices."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        knots, shifts = [], []
        for number, (before, after) in enumerate(curves):
            knots.append(3 * _EDGE * number + np.array([-_EDGE, *before, _EDGE]))
            shifts.append(np.pad(np.subtract(after, before), 1, "edge"))
        self._knots, self._shifts = np.concatenate(knots), np.concatenate(shifts)

    def apply(self, predicted: np.ndarray, which: np.ndarray) -> np.ndarray:
        log_odds = self._shifted(logit(predicted), 0)
        if which.any():
            log_odds = np.where(which, self._shifted(log_odds, which), log_odds)
        return probabilities(log_odds)

    def _shifted(self, log_odds: np.ndarray, which: np.ndarray | int) -> np.ndarray:
        places = 3 * _EDGE * which + np.clip(log_odds, -_EDGE, _EDGE)
        return log_odds + np.interp(places, self._knots, self._shifts)
