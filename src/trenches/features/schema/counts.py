"""Tells a column of counts from a column of ids.

A count taken for an id is learned slowly, but an id taken for a count is lost. So a count has to
prove itself, by its values and by the labels.
"""

import re

import numpy as np

from trenches.limits import FEWEST_ROWS

_FEWEST_VALUES = 30
_LONG_TAIL = 2.5
_ENOUGH_ROWS = 5
_TREND_DEVIATIONS, _TREND_WITHOUT_TAIL, _DIFFERENCE_DEVIATIONS = 4, 8, 2.5
"""How far beyond chance the evidence must be, for a count and against it."""
_NAME_OF_ID = re.compile(r"(?i:(^|[^a-z])(ids?|idx|key|code)$|^id[^a-z])|[a-z]I[dD]$")


def is_count(name: str, numbers: np.ndarray, click_rates: np.ndarray) -> bool:
    """Return whether near integers have like click rates. With a long tail, less evidence will do."""
    is_known = np.isfinite(numbers) & np.isfinite(click_rates)
    numbers, rates = numbers[is_known], click_rates[is_known]
    values, groups, rows = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(click_rates) < FEWEST_ROWS or len(values) < _FEWEST_VALUES or _NAME_OF_ID.search(name):
        return False
    median, top = np.quantile(np.abs(values), [0.5, 0.99])
    deviations = _TREND_DEVIATIONS if top >= _LONG_TAIL * median else _TREND_WITHOUT_TAIL
    means = np.bincount(groups, rates) / rows
    if not _has_trend(means, rows, rates.mean(), deviations):
        return False
    return not _neighbours_differ(values, means, rows, rates, groups)


def _has_trend(means: np.ndarray, rows: np.ndarray, click_rate: float, deviations: float) -> bool:
    """Return whether the values' click rates follow a line or an arc, in the values' order."""
    # A value counts for no more rows than bring one click, or one popular id would make a trend.
    weights = np.minimum(rows, max(_ENOUGH_ROWS, 1 / max(click_rate, 1e-9)))
    places = (weights.cumsum() - weights / 2) / weights.sum() - 0.5
    residuals = weights * (means - np.average(means, weights=weights))
    for curve in places, places**2:
        centred = curve - np.average(curve, weights=weights)
        # The larger of two estimates, since either alone is too small when clicks are few.
        pooled = (residuals**2 / weights).mean() * (weights * centred**2).sum()
        variance = max(pooled, ((residuals * centred) ** 2).sum())
        if abs(residuals @ centred) > deviations * np.sqrt(variance):
            return True
    return False


def _neighbours_differ(
    values: np.ndarray, means: np.ndarray, rows: np.ndarray, rates: np.ndarray, groups: np.ndarray
) -> bool:
    """Return whether values within half an octave differ in click rate by more than chance."""
    ranges = np.sign(values) * np.floor(2 * np.log2(1 + np.abs(values)))
    chi_square = freedom = 0.0
    for each in np.unique(ranges):
        chosen = (ranges == each) & (rows >= _ENOUGH_ROWS)
        own = rates[chosen[groups]]
        if chosen.sum() > 1 and own.var() > 0:
            chi_square += rows[chosen] @ (means[chosen] - own.mean()) ** 2 / own.var()
            freedom += chosen.sum() - 1
    return bool(chi_square > freedom + _DIFFERENCE_DEVIATIONS * np.sqrt(2 * freedom))
