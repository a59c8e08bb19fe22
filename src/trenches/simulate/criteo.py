"""Rows shaped like Criteo's display-advertising log: 13 counts and 26 hashed categories."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.simulate.hidden import effect, hex_ids
from trenches.simulate.rows import SimulatedRows, draw_clicks
from trenches.simulate.zipf import draw_zipf


class Count(NamedTuple):
    """A column of log-normal numbers, rounded down."""

    median: float
    spread: float  # the deviation of the logarithm
    missing: float  # the share of nulls
    slope: float  # log-odds for each `spread` of log(1 + count)


COUNTS = (
    Count(1.5, 1.4, 0.45, 0.30),
    Count(4, 2.2, 0.0, 0.05),
    Count(6, 1.5, 0.21, -0.08),
    Count(5, 1.0, 0.22, -0.12),
    Count(2000, 2.0, 0.03, -0.20),
    Count(30, 1.6, 0.22, -0.22),
    Count(4, 1.6, 0.04, 0.25),
    Count(8, 1.0, 0.0, -0.04),
    Count(40, 1.4, 0.04, 0.06),
    Count(0.9, 0.6, 0.45, 0.15),
    Count(1.6, 1.1, 0.04, 0.28),
    Count(0.5, 1.4, 0.77, 0.12),
    Count(5, 1.1, 0.22, -0.18),
)
CARDINALITIES = (
    *(1460, 583, 10131227, 2202608, 305, 24, 12517, 633, 3, 93145, 5683, 8351593, 3194),
    *(27, 14992, 5461306, 10, 5652, 2173, 4, 7046547, 18, 15, 286181, 105, 142572),
)
# The deviation of a category's effect on the log-odds, taken by the columns in turn.
STRENGTHS = (0.08, 0.35, 0.15, 0.25, 0.04, 0.20, 0.40)
ZIPF_EXPONENT = 1.12
INTERCEPT = -1.68
BLOCK_ROWS = 1 << 15


def draw_block(rng: np.random.Generator, _block: int) -> SimulatedRows:
    """Draw the next rows. Nothing drifts, so every block follows the same law."""
    columns = {}
    log_odds = np.full(BLOCK_ROWS, INTERCEPT)
    for index, count in enumerate(COUNTS):
        columns[f"I{index + 1}"], count_effect = _draw_counts(rng, count)
        log_odds += count_effect
    for index, cardinality in enumerate(CARDINALITIES):
        name = f"C{index + 1}"
        values = draw_zipf(rng, cardinality, ZIPF_EXPONENT, BLOCK_ROWS)
        columns[name] = hex_ids(name, values)
        log_odds += STRENGTHS[index % len(STRENGTHS)] * effect(name, values)
    return draw_clicks(rng, log_odds, columns)


def _draw_counts(rng: np.random.Generator, count: Count) -> tuple[pa.Array, np.ndarray]:
    values = np.floor(count.median * np.exp(count.spread * rng.standard_normal(BLOCK_ROWS)))
    missing = rng.random(BLOCK_ROWS) < count.missing
    deviations = (np.log1p(values) - np.log1p(count.median)) / count.spread
    column = pa.array(values.astype(np.int64), mask=missing)
    return column, np.where(missing, 0.0, count.slope * deviations)
