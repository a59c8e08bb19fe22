"""Learns a simulated stream whose ids keep changing: `python -m bench.new_ids ROWS MAX_FEATURES`."""

import json
import sys
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import trenches

ROWS_IN_BATCH = 50_000


def batches(rows: int) -> Iterator[pa.RecordBatch]:
    """Each row has a new request, a user who stays for ten rows or so, and one of 1,000 ads."""
    random = np.random.default_rng(0)
    for start in range(0, rows, ROWS_IN_BATCH):
        numbers = np.arange(start, min(rows, start + ROWS_IN_BATCH))
        users = (numbers + random.integers(10_000, size=len(numbers))) // 10
        ads = random.integers(1000, size=len(numbers))
        clicks = random.random(len(numbers)) < 0.05 + 0.3 * (users % 2) + 0.0002 * ads
        yield pa.record_batch({"click": clicks, "request": numbers, "user": users, "ad": ads})


if __name__ == "__main__":
    stream = pa.RecordBatchReader.from_batches(next(batches(1)).schema, batches(int(sys.argv[1])))
    summary = trenches.Model(max_features=int(sys.argv[2])).learn(stream)
    loss = summary.variants["default"].log_loss
    print(json.dumps({"log_loss": loss, "loss_kind": "progressive", "features": summary.features}))
