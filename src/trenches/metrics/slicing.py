"""Collects the metrics of one slicing."""

import numpy as np

from trenches import limits
from trenches.features.slices import Slices
from trenches.metrics.auc_errors import AucErrors
from trenches.metrics.figures import Figures
from trenches.metrics.heaviest import OTHER, Heaviest
from trenches.metrics.paired_errors import PAIRED_METRICS, PairedErrors
from trenches.metrics.slice_ranking import SliceRanking
from trenches.metrics.slice_sums import (
    CLICK_WEIGHT,
    CLICKS,
    LOSSES,
    ROWS,
    WEIGHT,
    ScoredRows,
    add_sums,
    lengthened,
)


class Slicing:
    def __init__(self, name: str, variants: int, is_hours: bool) -> None:
        self._name, self._variants, self._is_hours = name, variants, is_hours
        self._most = limits.HOURS if is_hours else limits.SLICES
        # Track twice as many slices as are shown, so that those shown have rarely missed a row.
        self._heaviest = Heaviest(2 * self._most)
        self._sums, self._pairs = np.zeros((1, LOSSES + 3 * variants)), PairedErrors(variants)
        self._aucs = AucErrors(variants, self._pairs.controls)
        self._ranking = SliceRanking(variants, 2 * self._most + 1)

    def add(self, slices: Slices, rows: ScoredRows, queries: np.ndarray | None) -> None:
        """Add rows. `queries` numbers each row's query, and is None for a single variant."""
        slots, evicted = self._heaviest.assign(slices, rows.weights, self._sums[:, WEIGHT])
        self._sums = lengthened(self._sums, len(self._heaviest.keys))
        self._pairs.reserve(len(self._heaviest.keys))
        self._aucs.reserve(len(self._heaviest.keys))
        self._fold(evicted)
        row_slots = np.empty(len(slices.codes), np.int32)
        add_sums(slices.codes, slots, rows, self._sums, row_slots)
        if queries is not None:
            self._pairs.add(row_slots, rows, queries)
            self._aucs.add(row_slots, rows)
        self._ranking.add(row_slots, rows)

    def _fold(self, slots: np.ndarray) -> None:
        """Move what the slots hold to the slot of all other slices."""
        if len(slots):
            self._sums[OTHER] += self._sums[slots].sum(axis=0)
            self._sums[slots] = 0
            self._pairs.fold(slots)
            self._aucs.fold(slots)
            self._ranking.fold(slots)

    def finish(self) -> Figures:
        """Return the figures: hours in time order, other slices heaviest first, "all others" last."""
        heaviest, sums = self._heaviest, self._sums
        used = np.flatnonzero(sums[1:, ROWS]) + 1
        ranked = sorted(used, key=lambda slot: (-sums[slot, WEIGHT], heaviest.names[slot]))
        self._fold(np.array(ranked[self._most :], np.int64))
        kept = ranked[: self._most]
        kept.sort(key=lambda slot: heaviest.keys[slot] if self._is_hours else 0)
        slots = np.array(kept + [OTHER] * bool(sums[OTHER, ROWS]), np.int64)
        counts = sums[slots, :LOSSES].T
        totals = sums[slots, LOSSES:].reshape(len(slots), self._variants, 3).transpose(2, 0, 1)
        wholes = counts[[WEIGHT, WEIGHT, CLICK_WEIGHT], :, None]
        log_loss, squared_error, click_ratio = totals / np.where(wholes > 0, wholes, np.nan)
        auc_losses = self._ranking.auc_losses(slots)
        return Figures(
            self._name,
            [heaviest.names[slot] for slot in slots],
            counts,
            np.array([log_loss, squared_error, auc_losses, click_ratio]),
            *self._pairs.errors(slots, totals[:PAIRED_METRICS], counts[ROWS], counts[CLICKS]),
            complete=heaviest.missed[slots] == 0,
            is_hours=self._is_hours,
            auc_errors=self._aucs.errors(slots, auc_losses, counts[ROWS], counts[CLICKS]),
        )
