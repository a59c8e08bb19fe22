"""Stops a run in which many rows have a value that is too large to learn from."""

from collections.abc import Sequence

import numpy as np

from trenches import limits
from trenches.checks.stopping import Guard
from trenches.errors import quoted
from trenches.features.batch import Batch
from trenches.features.schema.schema import VECTORS
from trenches.metrics.losses import Losses
from trenches.settings import Settings

_FEWEST_HUGE_ROWS, _LEAST_SHARE = 50, 0.01
_WORST_LOSS = 1.5
_LARGEST_STEP = 100
"""Of alpha times a value, which is how far a feature's first row moves the log-odds."""


class HugeValues:
    """A few outliers pass. So do the columns of a model from before columns had a scale."""

    def __init__(self, guard: Guard, settings: Settings) -> None:
        alphas = [each.alpha for each in settings.of_variants.values() if not each.normalize]
        self._limit_in_sparse = _LARGEST_STEP / min(alphas) if alphas else np.inf
        self._guard = guard
        self.rows = self._huge_rows = 0
        self._seen = "", ""

    def see(self, batch: Batch) -> None:
        self.rows += batch.rows
        if max(batch.base.largest.values(), default=0) < limits.HUGE_NUMBER:
            return
        features, schema = batch.base.features, batch.schema
        limit = self._limit_in_sparse if schema.sparse else limits.HUGE_NUMBER
        places = np.flatnonzero(np.abs(features.values) >= limit)
        if not schema.sparse:
            is_scaled = np.array([False, *(bool(column.scale) for column in schema.columns)])
            places = places[is_scaled[features.signals[places]]]
        self._huge_rows += int(features.has_any(places).sum())
        if len(places):
            self._seen = _describe(batch, places[0], self._huge_rows)

    def finish(self) -> None:
        is_many = self._huge_rows >= max(_FEWEST_HUGE_ROWS, _LEAST_SHARE * self.rows)
        if is_many and self.rows >= limits.FEWEST_ROWS:
            self._guard.fail("huge-values", *self._seen)
        else:
            self._guard.passed("huge-values")


def check_loss(guard: Guard, of_variants: Sequence[Losses]) -> None:
    """Stop if values that are not quite huge have still left every variant far behind the mean."""
    loss = min(each.metrics().log_loss or 0 for each in of_variants)
    baseline = of_variants[0].baseline()
    has_evidence = of_variants[0].rows >= limits.FEWEST_ROWS and of_variants[0].clicked_rows >= 100
    if has_evidence and baseline and loss > _WORST_LOSS * baseline:
        guard.fail(
            "huge-values",
            f"The LogLoss is {loss:.3f}, where always predicting the mean gives {baseline:.3f}. The "
            "features' values are too large for the learning rate.",
            "Scale them to about 1, or lower --alpha.",
        )


def _describe(batch: Batch, place: int, rows: int) -> tuple[str, str]:
    """Return what was seen, and the remedy."""
    features, source = batch.base.features, batch.block.header.source
    signal = features.signals[place]
    if batch.schema.sparse or batch.schema.columns[signal - 1].holds == VECTORS:
        return (
            f"{source}: {rows:,} rows have values too large to learn from, as "
            f"for {quoted(batch.base.names(np.array([place]))[0].as_py())}.",
            "Scale them to about 1, or take their logarithms.",
        )
    name = quoted(batch.schema.signal_names[signal])
    return (
        f"{source}: in {rows:,} rows the numeric column {name} is far larger than in the first rows, "
        f"which gave it its scale.",
        f"Scale it to about 1, or train anew with --bucket {name}.",
    )
