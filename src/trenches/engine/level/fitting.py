"""Finds the number to add to the log-odds of recent rows so that they predict their own clicks."""

import numpy as np

_USUAL_SHIFT = 0.05
"""How far a level tends to be off. A shift that is less certain than this is shrunk."""
_PARTS, _SURE_CHANGE = 32, 4.0
_NEWTON_STEPS = 30


def fit_shift(log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The rows are in the order in which they were learned."""
    if not labels.any() or (labels == 1).all():
        return 0.0
    shift = _balancing_shift(log_odds, labels, weights)
    recent = slice(_last_change(log_odds + shift, labels, weights), None)
    log_odds, labels, weights = log_odds[recent], labels[recent], weights[recent]
    if recent.start:
        shift = _balancing_shift(log_odds, labels, weights)
    # Its noise is judged unshifted, which also holds where the rows have next to no clicks.
    errors, slopes = _errors_and_slopes(log_odds + shift / 2, labels, weights)
    variance = (errors**2).sum() / slopes.sum() ** 2
    usual_variance = max(_USUAL_SHIFT**2, shift**2 - 9 * variance)
    return float(shift * usual_variance / (usual_variance + variance))


def _errors_and_slopes(
    log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    p = 1 / (1 + np.exp(-log_odds))
    return weights * (labels - p), weights * (p * (1 - p) + 1e-12)


def _balancing_shift(log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    shift = 0.0
    for _ in range(_NEWTON_STEPS):
        errors, slopes = _errors_and_slopes(log_odds + shift, labels, weights)
        step = float(np.clip(errors.sum() / slopes.sum(), -0.5, 0.5))
        shift += step
        if abs(step) < 1e-7:
            break
    return shift


def _last_change(log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> int:
    """Return the row from which the level has been another, or 0 if it has only wavered."""
    if len(labels) < 32 * _PARTS:
        return 0
    starts = np.arange(_PARTS) * len(labels) // _PARTS
    errors, slopes = _errors_and_slopes(log_odds, labels, weights)
    noise = (errors**2).sum() / slopes.sum()
    errors, slopes = np.add.reduceat(errors, starts), np.add.reduceat(slopes, starts)
    # Real logs waver by more than chance. Neighbouring parts show by how much.
    steps = np.diff(errors / slopes) ** 2 / (1 / slopes[1:] + 1 / slopes[:-1])
    noise = max(noise, np.median(steps) / 0.455)  # The median of a squared normal is 0.455.
    before, share = errors.cumsum()[:-1], slopes.cumsum()[:-1] / slopes.sum()
    scores = np.abs(before) / np.sqrt(noise * slopes.sum() * share * (1 - share))
    return int(starts[1 + scores.argmax()]) if scores.max() > _SURE_CHANGE else 0
