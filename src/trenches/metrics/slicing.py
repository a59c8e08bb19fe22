"""Gathers the metrics of one slicing."""

from typing import NamedTuple

import numpy as np

from trenches import limits
from trenches.features.slices import Slices
from trenches.metrics import slice_sums
from trenches.metrics.figures import Figures
from trenches.metrics.heaviest import OTHER, Heaviest
from trenches.metrics.slice_ranking import SliceRanking
from trenches.metrics.slice_sums import CLICK_WEIGHT, ROWS, WEIGHT, SliceSums


class SlicedRows(NamedTuple):
    """What all slicings need of a batch."""

    terms: np.ndarray
    queries: np.ndarray | None
    weights: np.ndarray
    signed_weights: np.ndarray
    log_odds: np.ndarray
    """By row and variant."""


class Slicing:
    def __init__(self, name: str, variants: int, is_hours: bool) -> None:
        self._name, self._is_hours = name, is_hours
        self._most = limits.HOURS if is_hours else limits.SLICES
        # Twice as many as are shown, so that those have rarely missed a row.
        self._heaviest = Heaviest(2 * self._most)
        self._sums, self._ranking = SliceSums(variants), SliceRanking(variants, 2 * self._most + 1)

    def add(self, slices: Slices, rows: SlicedRows) -> None:
        slots, lost = self._heaviest.assign(slices, rows.weights, self._sums.sums[:, WEIGHT])
        self._sums.reserve(len(self._heaviest.keys))
        self._fold(lost)
        of_rows = slots.take(slices.codes)
        self._sums.add(of_rows, rows.terms, rows.queries)
        self._ranking.add(of_rows, rows.log_odds, rows.signed_weights)

    def _fold(self, slots: np.ndarray) -> None:
        if len(slots):
            self._sums.fold(slots)
            self._ranking.fold(slots)

    def finish(self) -> Figures:
        """Hours come in their order, other slices heaviest first, and all others last."""
        heaviest, sums = self._heaviest, self._sums.sums
        used = np.flatnonzero(sums[1:, ROWS]) + 1
        ranked = sorted(used, key=lambda slot: (-sums[slot, WEIGHT], heaviest.names[slot]))
        self._fold(np.array(ranked[self._most :], np.int64))
        kept = ranked[: self._most]
        kept.sort(key=lambda slot: heaviest.keys[slot] if self._is_hours else 0)
        slots = np.array(kept + [OTHER] * bool(sums[OTHER, ROWS]), np.int64)
        counts, totals = sums[slots, : slice_sums.LOSSES].T, self._sums.totals(slots)
        wholes = counts[[WEIGHT, WEIGHT, CLICK_WEIGHT], :, None]
        log_loss, squared_error, click_ratio = totals / np.where(wholes > 0, wholes, np.nan)
        return Figures(
            self._name,
            [heaviest.names[slot] for slot in slots],
            counts,
            np.array([log_loss, squared_error, self._ranking.auc_losses(slots), click_ratio]),
            *self._sums.errors(slots),
            complete=heaviest.missed[slots] == 0,
            is_hours=self._is_hours,
        )
