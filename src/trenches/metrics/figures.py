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
    """Changes in percent, by metric, slice and variant. The first two metrics have an interval."""

    change: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclasses.dataclass(frozen=True)
class Figures:
    """The metrics of one slicing. NaN stands for an undefined value."""

    slicing: str
    names: list[str]
    counts: np.ndarray
    """By `COUNTS` and slice."""
    metrics: np.ndarray
    """By `METRICS`, slice and variant."""
    errors: np.ndarray
    """Standard errors of ln(variant's loss / control's), by metric, slice, control and variant."""
    freedom: np.ndarray
    """Each slice's degrees of freedom."""
    complete: np.ndarray
    """False for a slice whose earlier rows may have been counted in "(all others)"."""
    is_hours: bool = False

    def margins(self, significance: float = 0.05) -> np.ndarray:
        """Return half the width of each confidence interval, on the log scale of `errors`."""
        z, freedom = NormalDist().inv_cdf(1 - significance / 2), np.maximum(self.freedom, 1)
        # The quantile of Student's t, from the first terms of its series in the normal quantile.
        t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
        return self.errors * np.where(self.freedom >= _LEAST_FREEDOM, t, np.nan)[:, None, None]

    def against(self, control: int, significance: float = 0.05) -> Changes:
        """Return each variant's change from the control, with intervals at level 1 - `significance`."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            ratios = self.metrics[:CLICK_RATIO] / self.metrics[:CLICK_RATIO, :, control, None]
            ratios[np.isinf(ratios)] = np.nan
            has_intervals = control < self.errors.shape[2]
            factors = np.exp(self.margins(significance)[:, :, control]) if has_intervals else np.nan
            bounds = ratios[:AUC_LOSS] / factors, ratios[:AUC_LOSS] * factors
        return Changes(*(100 * (each - 1) for each in (ratios, *bounds)))


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
