"""Finds the weights, non-negative and summing to 1, whose mean of log-odds has the least LogLoss."""

from typing import NamedTuple

import numpy as np

_NEWTON_STEPS, _MOST_EXCHANGES = 5, 300
# With few rows, this many nats hold the weights near the usual ones. More rows outweigh them.
_PULL = 20.0


class Fit(NamedTuple):
    weights: np.ndarray
    gains: np.ndarray
    """For each variant, the share by which the LogLoss would rise without it."""


def fit(log_odds: np.ndarray, labels: np.ndarray, weights: np.ndarray, usual: np.ndarray) -> Fit:
    """`log_odds` are by variant and row. It uses no BLAS, whose sums depend on its threads."""
    count, weights = len(log_odds), weights * (len(weights) / weights.sum())

    def loss_at(mix: np.ndarray) -> tuple[float, np.ndarray]:
        blended = np.einsum("v,vr->r", mix, log_odds)
        loss = (weights * (np.logaddexp(0, blended) - labels * blended)).sum()
        return loss + _PULL * ((mix - usual) ** 2).sum() / 2, 1 / (1 + np.exp(-blended))

    mix = np.full(count, 1 / count)
    loss, p = loss_at(mix)
    for _ in range(_NEWTON_STEPS):
        gradient = np.einsum("vr,r->v", log_odds, weights * (p - labels))
        gradient += _PULL * (mix - usual)
        hessian = np.einsum("vr,ur->vu", log_odds * (weights * p * (1 - p)), log_odds)
        quadratic = _Quadratic(mix, gradient, hessian + _PULL * np.eye(count))
        tried, before = quadratic.minimum(mix, np.ones(count, bool)), loss
        for _ in range(20):  # A full step can overshoot where predictions are extreme.
            found = loss_at(tried)
            if found[0] <= loss:
                mix, (loss, p) = tried, found
                break
            tried = (tried + mix) / 2
        if before - loss < 1e-7 * loss:
            break
    gains = np.zeros(count)
    for variant in np.flatnonzero(mix) if count > 1 else ():
        others = np.arange(count) != variant
        without = quadratic.minimum(np.where(others, mix + mix[variant] / (count - 1), 0), others)
        pull = _PULL * ((without - usual) ** 2 - (mix - usual) ** 2).sum() / 2
        gains[variant] = (quadratic.at(without) - quadratic.at(mix) - pull) / loss
    return Fit(mix, gains)


class _Quadratic(NamedTuple):
    """The loss near a `centre`."""

    centre: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray

    def slopes(self, mix: np.ndarray) -> np.ndarray:
        return self.gradient + (self.hessian * (mix - self.centre)).sum(axis=1)

    def at(self, mix: np.ndarray) -> float:
        return float(((self.gradient + self.slopes(mix)) * (mix - self.centre)).sum() / 2)

    def minimum(self, start: np.ndarray, is_allowed: np.ndarray) -> np.ndarray:
        """Return the best weights, found by moving weight from one variant to another."""
        mix, slopes, hessian = start.copy(), self.slopes(start), self.hessian
        for _ in range(_MOST_EXCHANGES):
            up = np.where(is_allowed, slopes, np.inf).argmin()
            down = np.where(mix > 0, slopes, -np.inf).argmax()
            if slopes[down] - slopes[up] < 1e-3:
                break
            curvature = hessian[up, up] + hessian[down, down] - 2 * hessian[up, down]
            moved = min(mix[down], (slopes[down] - slopes[up]) / max(curvature, _PULL))
            mix[up], mix[down] = mix[up] + moved, mix[down] - moved
            slopes = slopes + moved * (hessian[up] - hessian[down])
        return mix
