"""The metrics of a finished run, for each slice and variant, and their change against a control."""

import dataclasses
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

METRICS = ("log_loss", "squared_error", "auc_loss", "click_ratio")
LOG_LOSS, SQUARED_ERROR, AUC_LOSS, CLICK_RATIO = range(4)
COUNTS = ("rows", "clicks", "weight", "weighted_clicks")
OVERALL, ALL = "overall", "all"
_LEAST_FREEDOM = 9


class Changes(NamedTuple):
    """In percent, by metric, slice and variant. Only the first two metrics have an interval."""

    change: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclasses.dataclass(frozen=True)
class Figures:
    """Of one slicing. NaN is undefined."""

    slicing: str
    names: list[str]
    counts: np.ndarray
    """By `COUNTS` and slice."""
    metrics: np.ndarray
    """By `METRICS`, slice and variant."""
    errors: np.ndarray
    """Of the logarithm of the ratio of losses: by metric, slice, control and variant."""
    freedom: np.ndarray
    complete: np.ndarray
    """False for a slice whose earlier rows may be among all others."""
    is_hours: bool = False

    def margins(self, chance: float = 0.05) -> np.ndarray:
        """Half the width of each interval, in the terms of `errors`."""
        z, freedom = NormalDist().inv_cdf(1 - chance / 2), np.maximum(self.freedom, 1)
        # Student's t, by the first terms of its expansion.
        t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
        return self.errors * np.where(self.freedom >= _LEAST_FREEDOM, t, np.nan)[:, None, None]

    def against(self, control: int, chance: float = 0.05) -> Changes:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            ratios = self.metrics[:CLICK_RATIO] / self.metrics[:CLICK_RATIO, :, control, None]
            ratios[np.isinf(ratios)] = np.nan
            has_intervals = control < self.errors.shape[2]
            factors = np.exp(self.margins(chance)[:, :, control]) if has_intervals else np.nan
            bounds = ratios[:AUC_LOSS] / factors, ratios[:AUC_LOSS] * factors
        return Changes(*(100 * (each - 1) for each in (ratios, *bounds)))


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
