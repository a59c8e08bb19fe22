"""Finds the number to add to the log-odds of recent rows so that they predict their own clicks."""

import numpy as np

_USUAL_SHIFT = 0.05
"""How far a level tends to be off. A shift that is less certain than this is shrunk."""
_PARTS, _SURE_CHANGE, _FEWEST_AFTER_CHANGE = 32, 4.0, 200
_NEWTON_STEPS = 30


def fit_shift(log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The rows are in the order in which they were learned."""
    if not labels.any() or (labels == 1).all():
        return 0.0
    shift = _shrunk_shift(log_odds, labels, weights)
    recent = slice(_last_change(log_odds, labels, weights), None)
    if recent.start:
        # Older rows must not undo a change that the weights follow. Nor may a few rows lead them.
        own = _shrunk_shift(log_odds[recent], labels[recent], weights[recent])
        shift = float(np.clip(own, min(0, shift), max(0, shift)))
    return shift


def _shrunk_shift(log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    shift = balancing_shift(log_odds, labels, weights)
    errors, slopes = _errors_and_slopes(log_odds + shift, labels, weights)
    variance = (errors**2).sum() / slopes.sum() ** 2
    usual_variance = max(_USUAL_SHIFT**2, shift**2 - 9 * variance)
    return float(shift * usual_variance / (usual_variance + variance))


def _errors_and_slopes(
    log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    p = 1 / (1 + np.exp(-log_odds))
    return weights * (labels - p), weights * (p * (1 - p) + 1e-12)


def balancing_shift(log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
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
    shift = balancing_shift(log_odds, labels, weights)
    errors, slopes = _errors_and_slopes(log_odds + shift, labels, weights)
    noise = (errors**2).sum() / slopes.sum()
    errors, slopes = np.add.reduceat(errors, starts), np.add.reduceat(slopes, starts)
    # Real logs waver by more than chance. Neighbouring parts show by how much.
    steps = np.diff(errors / slopes) ** 2 / (1 / slopes[1:] + 1 / slopes[:-1])
    noise = max(noise, np.median(steps) / 0.455)  # The median of a squared normal is 0.455.
    before, share = errors.cumsum()[:-1], slopes.cumsum()[:-1] / slopes.sum()
    scores = np.abs(before) / np.sqrt(noise * slopes.sum() * share * (1 - share))
    change = int(starts[1 + scores.argmax()])
    # An ending with next to no clicks is one whose clicks have not all come.
    rarer = min(np.count_nonzero(labels[change:]), np.count_nonzero(labels[change:] < 1))
    return change if scores.max() > _SURE_CHANGE and rarer >= _FEWEST_AFTER_CHANGE else 0
