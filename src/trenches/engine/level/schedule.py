"""Which rows belong to the sample of recent rows. It depends only on the rows, in their order.

The sample covers the last 10,000 rows of the rarer label, and at most half of all rows. Of those it
takes every so many clicks and every so many other rows. Both are planned anew as the rows grow.
"""

import math
from typing import NamedTuple

import numpy as np

_RARER_ROWS_COVERED = 10_000
_MOST_ROWS_OF_A_LABEL, _MOST_FEATURES_OF_A_LABEL = 16_000, 2**19
_FEWEST_ROWS_IN_PLAN, _MOST_ROWS_IN_PLAN = 256, 2**18


class Schedule(NamedTuple):
    rows: int = 0
    clicks: int = 0
    features: int = 0
    """These three count all the rows so far."""
    oldest: int = 0
    """Only the rows after this one are recent."""
    span: int = _FEWEST_ROWS_IN_PLAN
    """The most rows that are recent."""
    other_step: int = 1
    click_step: int = 1
    next_plan: int = _FEWEST_ROWS_IN_PLAN

    def after(self, rows: int, clicks: int, features: int) -> "Schedule":
        """Return it after some more rows."""
        rows += self.rows
        later = self._replace(
            rows=rows,
            clicks=self.clicks + clicks,
            features=self.features + features,
            oldest=max(self.oldest, rows // 2, rows - self.span),
        )
        return later._planned() if rows >= self.next_plan else later

    def _planned(self) -> "Schedule":
        length = min(max(self.rows // 4, _FEWEST_ROWS_IN_PLAN), _MOST_ROWS_IN_PLAN)
        rate = (self.clicks + 0.5) / (self.rows + 1)
        span = int(min(_RARER_ROWS_COVERED / min(rate, 1 - rate), (self.rows + length) / 2))
        width = max(1, self.features / self.rows)
        most = min(_MOST_ROWS_OF_A_LABEL, _MOST_FEATURES_OF_A_LABEL / width)
        return self._replace(
            span=span,
            other_step=math.ceil(span * (1 - rate) / most),
            click_step=math.ceil(span * rate / most),
            next_plan=self.rows + length,
        )

    def stands_for(self, is_click: np.ndarray) -> np.ndarray:
        """Return how many rows each of the next ones stands for in the sample, or 0."""
        clicks = self.clicks + is_click.cumsum()
        others = self.rows + np.arange(1, len(is_click) + 1) - clicks
        steps = np.where(is_click, self.click_step, self.other_step)
        return steps * (np.where(is_click, clicks, others) % steps == 0)
