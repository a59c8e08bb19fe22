"""Simulated logs whose true click probabilities never drift."""

import numpy as np
import pyarrow as pa

SIZES = {"site": 10, "ad": 200, "place": 1000, "user": 20_000}


def steady(rows, seed=0, base=-3.0):
    """Return a log, and each row's true probability. Every seed has the same truth."""
    truth, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    log_odds, columns = np.full(rows, float(base)), {}
    for name, size in SIZES.items():
        values = (random.zipf(1.3, rows) - 1) % size
        log_odds += truth.normal(0, 0.5, size)[values]
        columns[name] = pa.array(np.char.add("v", values.astype(str)))
    chances = 1 / (1 + np.exp(-log_odds))
    return pa.table({"click": (random.random(rows) < chances).astype(np.int8)} | columns), chances


def with_clicks_lost(log, share, seed=0):
    is_kept = np.random.default_rng(seed).random(len(log)) >= share
    return log.set_column(0, "click", [log["click"].to_numpy() * is_kept])
