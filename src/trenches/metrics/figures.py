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
    """Changes in percent, by metric, slice and variant. AucLoss has no interval."""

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
    auc_errors: np.ndarray
    """Approximate ones for AucLoss, like one metric of `errors`."""
    is_hours: bool = False

    def margins(self, significance: float = 0.05) -> np.ndarray:
        """Return half the width of each confidence interval, on the log scale of `errors`."""
        return self.errors * t_quantile(self.freedom, significance)[:, None, None]

    def against(self, control: int, significance: float = 0.05) -> Changes:
        """Return each variant's change from the control, with intervals at level 1 - `significance`."""
        losses = self.metrics[:CLICK_RATIO]
        margins = np.full(losses.shape, np.nan)
        if control < self.errors.shape[2]:
            margins[:AUC_LOSS] = self.margins(significance)[:, :, control]
        change, low, high = changes_within(losses, losses[..., control, None], margins)
        return Changes(change, low[:AUC_LOSS], high[:AUC_LOSS])


def t_quantile(freedom: np.ndarray, significance: float = 0.05) -> np.ndarray:
    """Return how many standard errors an interval reaches each way. NaN for too little freedom."""
    z, n = NormalDist().inv_cdf(1 - significance / 2), np.maximum(freedom, 1)
    # The quantile of Student's t, from the first terms of its series in the normal quantile.
    t = z + (z**3 + z) / (4 * n) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * n**2)
    return np.where(freedom >= _LEAST_FREEDOM, t, np.nan)


def changes_within(losses: np.ndarray, controls: np.ndarray, margins: np.ndarray) -> Changes:
    """Return changes in percent, with intervals that reach `margins` each way on the log scale."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratios, factors = losses / controls, np.exp(margins)
        ratios[np.isinf(ratios)] = np.nan
        return Changes(*(100 * (each - 1) for each in (ratios, ratios / factors, ratios * factors)))


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
