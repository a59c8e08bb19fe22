"""Times a call from Python, without the setting up: `python -m bench.calls CALL LOG.parquet`."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import trenches
from bench.settings import ALPHA, BETA, L1, L2

SETTINGS = {"alpha": float(ALPHA), "beta": float(BETA), "l1": float(L1), "l2": float(L2)}
OURS = SETTINGS | {"prior": False, "categorical": "*"}


def learn_table(data: Any) -> tuple[float, float | None]:
    start = time.perf_counter()
    summary = trenches.Model(**OURS).learn(data)
    return time.perf_counter() - start, summary.variants["default"].log_loss


def learn_one(path: str, by_river: bool, predicts: bool = False) -> tuple[float, float]:
    """Times `learn_one` on nine tenths of the rows, and scores the rest."""
    rows = pq.read_table(path).to_pylist()
    labels = [row.pop("click") for row in rows]
    rows = [{name: value for name, value in row.items() if value is not None} for row in rows]
    model: Any
    if by_river:
        from river import linear_model, optim

        # It takes numbers only, and is not charged for this encoding.
        rows = [{f"{name}={value}": 1 for name, value in row.items()} for row in rows]
        model = linear_model.LogisticRegression(optim.FTRLProximal(**SETTINGS))
    else:
        model = trenches.Model(**OURS)
    predict = (lambda row: model.predict_proba_one(row)[True]) if by_river else model.predict_one
    learned = len(rows) * 9 // 10
    start = time.perf_counter()
    for row, label in zip(rows[:learned], labels, strict=False):
        if predicts:
            predict(row)
        model.learn_one(row, label)
    seconds = time.perf_counter() - start
    predicted = np.array([predict(row) for row in rows[learned:]])
    return seconds, -np.log(np.where(labels[learned:], predicted, 1 - predicted)).mean()


CALLS: dict[str, Callable[[str], tuple[float, float | None]]] = {
    "Model.learn, Parquet": learn_table,
    "Model.learn, pandas frame": lambda path: learn_table(pq.read_table(path).to_pandas()),
    "Model.learn_one": lambda path: learn_one(path, by_river=False),
    "River FTRLProximal learn_one": lambda path: learn_one(path, by_river=True),
    "Model.predict_one + learn_one": lambda path: learn_one(path, False, predicts=True),
    "River predict_proba_one + learn_one": lambda path: learn_one(path, True, predicts=True),
}

if __name__ == "__main__":
    seconds, loss = CALLS[sys.argv[1]](sys.argv[2])
    print(json.dumps({"seconds": seconds, "log_loss": loss}))
