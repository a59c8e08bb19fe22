"""τ(p) = γ p^κ, fitted by Poisson regression."""

from collections.abc import Sequence

import numpy as np

from trenches.calibration.aggregates import Points

Curve = list[float]
"""γ and κ."""

KNEE = 0.99
_POWERS = 0.01, 10.0
_NARROWEST = 1e-3


def fit(points: Points) -> Curve:
    """Return γ and κ. The best γ for any κ matches the total clicks, so only κ is solved for."""
    from scipy.optimize import brentq

    logs, clicks = np.log(points.predicted), points.clicks.sum()

    def slope(power: float) -> float:
        rates = points.weights * np.exp(power * (logs - logs.max()))
        return rates @ logs / rates.sum() - points.clicks @ logs / clicks

    low, high = _POWERS
    if np.ptp(logs) < _NARROWEST:
        power = 1.0
    else:
        power = low if slope(low) >= 0 else high if slope(high) <= 0 else brentq(slope, low, high)
    return [float(clicks / (points.weights @ points.predicted**power)), float(power)]


def fit_slice(points: Points, overall: Curve) -> Curve:
    return fit(points)


class Curves:
    """The overall curve, then the slices' curves."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        self._scales, self._powers = np.transpose(curves)

    def apply(self, predicted: np.ndarray, which: np.ndarray) -> np.ndarray:
        rates = self._scales[which] * predicted ** self._powers[which]
        # A Poisson rate may exceed 1, so squeeze the highest rates below 1, keeping their order.
        bent = 1 - (1 - KNEE) ** 2 / (np.maximum(rates - KNEE, 0) + 1 - KNEE)
        return np.where(rates > KNEE, bent, rates)
