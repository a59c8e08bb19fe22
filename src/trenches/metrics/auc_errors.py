"""Approximate standard errors of the ratio of two variants' AucLoss, after Hanley and McNeil (1983).

Each AUC's own error follows from its size and the counts. How far two move together follows from the
correlation of their log-odds among the clicks, which carry nearly all of the noise.
"""

import numpy as np

from trenches.jit import kernel
from trenches.metrics.heaviest import OTHER
from trenches.metrics.slice_sums import ScoredRows, lengthened

_SQUARES, _SUMS, _COUNT = range(-3, 0)


class AucErrors:
    def __init__(self, variants: int, controls: int) -> None:
        self._sums = np.zeros((1, controls + 3, variants))
        """By slot, over its clicks: each control's log-odds times each variant's, and the three above."""

    def reserve(self, slots: int) -> None:
        self._sums = lengthened(self._sums, slots)

    def add(self, slots: np.ndarray, rows: ScoredRows) -> None:
        _add_products(slots, np.flatnonzero(rows.labels), rows.log_odds, self._sums)

    def fold(self, slots: np.ndarray) -> None:
        """Move the slots' sums to the slot of all other slices."""
        self._sums[OTHER] += self._sums[slots].sum(axis=0)
        self._sums[slots] = 0

    def errors(
        self, slots: np.ndarray, losses: np.ndarray, rows: np.ndarray, clicks: np.ndarray
    ) -> np.ndarray:
        """Return them by slice, control and variant. `losses` are by slice and variant."""
        auc, ups, downs = 1 - losses, clicks[:, None], (rows - clicks)[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = auc * losses + (ups - 1) * (auc / (2 - auc) - auc**2)
            spread += (downs - 1) * (2 * auc**2 / (1 + auc) - auc**2)
            own = np.sqrt(spread / (ups * downs)) / losses
            means = self._sums[slots] / self._sums[slots, _COUNT, None]
            deviations = np.sqrt(means[:, _SQUARES] - means[:, _SUMS] ** 2)

            def paired(values: np.ndarray) -> np.ndarray:
                return values[:, : means.shape[1] - 3, None] * values[:, None]

            pearson = (means[:, :_SQUARES] - paired(means[:, _SUMS])) / paired(deviations)
            of_ranks = 6 / np.pi * np.arcsin(np.nan_to_num(pearson).clip(-1, 1) / 2)
            squares = own[:, : of_ranks.shape[1], None] ** 2 + own[:, None] ** 2
            return np.sqrt(np.maximum(squares - 2 * of_ranks * paired(own), 0))


@kernel
def _add_products(
    slots: np.ndarray, clicks: np.ndarray, log_odds: np.ndarray, sums: np.ndarray
) -> None:
    for row in clicks:
        own = sums[slots[row]]
        for v in range(len(log_odds)):
            for control in range(len(own) - 3):
                own[control, v] += log_odds[control, row] * log_odds[v, row]
            own[_SQUARES, v] += log_odds[v, row] ** 2
            own[_SUMS, v] += log_odds[v, row]
            own[_COUNT, v] += 1
