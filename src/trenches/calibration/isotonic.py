"""An increasing curve, by weighted isotonic regression.

The curve is linear in log-odds between its knots, and adds a constant to the log-odds beyond each
end. A slice's curve is applied to the result of the overall curve.
"""

from collections.abc import Sequence

import numpy as np

from trenches.calibration.aggregates import Points
from trenches.jit import kernel
from trenches.jit.machine import unsigned
from trenches.metrics.losses import logit, probabilities

Curve = list[list[float]]
"""The log-odds of the knots, before and after calibration."""

_FEWEST_CLICKS, _MOST_KNOTS = 300, 50
_FEWEST_OVERALL_KNOTS = 4
_EDGE = 40.0
"""Beyond the log-odds of any prediction."""
_SPACING = 3 * _EDGE
_ROWS_IN_STEP = 256


def grouped(points: Points, fewest: int = _FEWEST_OVERALL_KNOTS) -> Points:
    """Merge the points into groups with enough expected clicks that the curve does not fit noise."""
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
    # Interpolate between one knot for each level. A step would tie all of that level's rows.
    knots = _pooled(groups, blocks[:-1])
    rates = np.clip(knots.clicks / knots.weights, 1e-12, 1 - 1e-12)
    return [logit(knots.predicted).tolist(), logit(rates).tolist()]


def fit_slice(points: Points, overall: Curve) -> Curve:
    corrected = Curves([overall]).apply(points.predicted, np.zeros(len(points.weights), np.int64))
    return fit(points._replace(predicted=corrected), fewest_knots=1)


class Curves:
    """The overall curve and then the slices' curves, stored end to end on one axis."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        knots, shifts = [], []
        for number, (before, after) in enumerate(curves):
            knots += [_SPACING * number + knot for knot in (-_EDGE, *before, _EDGE)]
            own = [new - old for old, new in zip(before, after, strict=True)]
            shifts += [own[0], *own, own[-1]]
        lengths = np.array([len(before) + 2 for before, _ in curves])
        self._starts = lengths.cumsum() - lengths
        self._steps = (lengths.max() - 1).item().bit_length()
        with np.errstate(divide="ignore", invalid="ignore"):
            self._slopes = np.append(np.diff(shifts) / np.diff(knots), 0)
        self._knots, self._shifts = np.array(knots + [np.inf] * 2**self._steps), np.array(shifts)

    def apply(self, predicted: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Return calibrated probabilities. `which` is each row's curve; 0 is the overall one only."""
        log_odds, scratch = logit(predicted), np.empty(_ROWS_IN_STEP, np.uint64)
        tables = self._starts, self._knots, self._shifts, self._slopes
        _interpolate(log_odds, which, *tables, self._steps, scratch, np.empty(_ROWS_IN_STEP))
        return probabilities(log_odds)


@kernel
def _interpolate(
    log_odds: np.ndarray,
    which: np.ndarray,
    starts: np.ndarray,
    knots: np.ndarray,
    shifts: np.ndarray,
    slopes: np.ndarray,
    steps: int,
    found: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Apply the overall curve and then each row's own curve to `log_odds`, in place."""
    for start in range(0, len(log_odds), _ROWS_IN_STEP):
        values, own = log_odds[start : start + _ROWS_IN_STEP], which[start:]
        for is_overall in (True, False):
            for i in range(len(values)):
                curve = 0 if is_overall else own[i]
                positions[i] = _SPACING * curve + min(max(values[i], -_EDGE), _EDGE)
                found[i] = starts[unsigned(curve)]
            # A binary search for the last knot at or before each position. Taking each step for
            # many rows at once avoids both branches and waiting for the previous step.
            for step in range(steps - 1, -1, -1):
                for i in range(len(values)):
                    is_past = knots[found[i] + unsigned(1 << step)] <= positions[i]
                    found[i] += unsigned(is_past) << unsigned(step)
            for i in range(len(values)):
                shift = slopes[found[i]] * (positions[i] - knots[found[i]]) + shifts[found[i]]
                values[i] += shift if is_overall or own[i] else 0.0
