"""A batch of simulated rows, and the drawing of its labels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa


class SimulatedRows(NamedTuple):
    """Rows of a log, and beside them each row's true click probability."""

    log: pa.RecordBatch
    truth: np.ndarray


def draw_clicks(
    rng: np.random.Generator, log_odds: np.ndarray, columns: Mapping[str, pa.Array]
) -> SimulatedRows:
    """Put a `click` column, drawn from the true log-odds, in front of the other columns."""
    truth = 1 / (1 + np.exp(-log_odds))
    click = (rng.random(len(truth)) < truth).astype(np.int64)
    return SimulatedRows(pa.record_batch({"click": click, **columns}), truth)
