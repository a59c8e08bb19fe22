"""Warns of a log in time order whose last clicks thin out, as they do while they are still arriving."""

import math

import numpy as np

from trenches.features.batch import Targets

ADVICE = (
    "If its outcomes have not all arrived yet, make the log with trenches join --stages and train "
    "with --stage, or leave out the rows whose wait is not over."
)
_PARTS, _MOST_SUMS = 32, 2048
_SHARE_OF_USUAL, _SURE = 0.7, 4


class LateLabels:
    def __init__(self) -> None:
        self._sums, self._rows_in_sum, self._rows = np.zeros((2, _MOST_SUMS)), 1, 0
        """The weight and the clicks of each run of rows."""
        self._first = self._latest = math.nan
        self._steps_back = 0

    def add(self, targets: Targets) -> None:
        rows, times = len(targets.labels), targets.times
        if times is None or not rows or targets.impressions is not None:
            return
        self._steps_back += int((np.diff(times, prepend=self._latest) < 0).sum())
        self._first, self._latest = np.fmin(self._first, times[0]), np.fmax(self._latest, times[-1])
        while self._rows + rows > _MOST_SUMS * self._rows_in_sum:
            halved = self._sums.reshape(2, -1, 2).sum(axis=2)
            self._sums, self._rows_in_sum = np.hstack([halved, 0 * halved]), 2 * self._rows_in_sum
        runs = np.arange(self._rows, self._rows + rows) // self._rows_in_sum
        self._sums[0] += np.bincount(runs, minlength=_MOST_SUMS)
        self._sums[1] += np.bincount(runs, targets.labels, _MOST_SUMS)
        self._rows += rows

    @property
    def is_in_time_order(self) -> bool:
        return bool(self._latest > self._first and self._steps_back < 0.05 * self._rows)

    def sign_of_thinning(self) -> str | None:
        """Return a description, if the last rows have far fewer clicks than any early ones."""
        sums = self._sums[:, self._sums[0] > 0]
        if not self.is_in_time_order or sums.shape[1] < _PARTS:
            return None
        rows, clicks = np.add.reduceat(sums, np.arange(_PARTS) * sums.shape[1] // _PARTS, axis=1)
        early = slice(_PARTS * 3 // 4)
        expected = rows[-1] * (clicks[early] / rows[early]).min()
        is_sure = expected - clicks[-1] > _SURE * math.sqrt(expected)
        if not is_sure or clicks[-1] > _SHARE_OF_USUAL * expected:
            return None
        return (
            f"The labels thin out at the end of the log: {clicks[-1] / rows[-1]:.2%} of its last rows "
            f"are positive, against {clicks[early].sum() / rows[early].sum():.2%} earlier. The model "
            "follows them, and so predicts too few."
        )
