"""CatBoost: its arguments are TRAIN TEST PREDICTIONS LABEL UNUSED_COLUMN...

It stops early on the last eighth of the rows, and trains that many trees again on all rows. It saves
the predictions of both models, and prints the processor time without reading and coding the cells.
"""

import json
import sys
import time
from typing import Any

import catboost
import numpy as np
import pandas as pd

from bench.accuracy import tables

SHARED = {"depth": 6, "verbose": False, "allow_writing_files": False}
PATIENCE, LARGE_LOG = 30, 100_000


def main(train_path: str, test_path: str, output: str, label: str, *unused: str) -> None:
    rows, labels, held_out, categories = tables.read(train_path, test_path, label, *unused)

    def pool(cells: np.ndarray, labels: np.ndarray | None = None) -> Any:
        frame = pd.DataFrame(cells)
        frame[categories] = frame[categories].fillna(-1).astype(np.int64)
        return catboost.Pool(frame, labels, cat_features=categories)

    cut = len(rows) * 7 // 8
    early, late = pool(rows[:cut], labels[:cut]), pool(rows[cut:], labels[cut:])
    whole = pool(rows, labels)
    rate, most = (0.2, 400) if len(rows) > LARGE_LOG else (0.06, 1000)
    started = time.process_time()
    model = catboost.CatBoostClassifier(most, rate, **SHARED)
    model.fit(early, eval_set=late, early_stopping_rounds=PATIENCE)
    again = catboost.CatBoostClassifier(model.tree_count_, rate, **SHARED).fit(whole)
    seconds = time.process_time() - started
    np.save(output, [each.predict_proba(pool(held_out))[:, 1] for each in (model, again)])
    print(json.dumps({"cpu": seconds, "rounds": model.tree_count_}))


if __name__ == "__main__":
    main(*sys.argv[1:])
