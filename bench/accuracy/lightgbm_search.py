"""LightGBM's search: its arguments are TRAIN TEST PREDICTIONS LABEL UNUSED_COLUMN....

It tries three settings, each stopped early on the last eighth of the rows, and trains the best again
on all rows. It prints the processor time of that alone: reading and coding the cells is not counted.
"""

import json
import sys
import time
from typing import Any

import lightgbm
import numpy as np

from bench.accuracy import tables

SHARED = {"objective": "binary", "learning_rate": 0.05, "feature_fraction": 0.7, "verbose": -1}
TRIED: list[dict[str, Any]] = [
    SHARED | {"num_leaves": leaves, "cat_smooth": smooth, "min_data_per_group": group}
    for leaves, smooth, group in [(15, 50, 100), (63, 20, 30), (255, 10, 10)]
]
MOST_ROUNDS, PATIENCE = 2000, 30


def main(train_path: str, test_path: str, output: str, label: str, *unused: str) -> None:
    rows, labels, held_out, categories = tables.read(train_path, test_path, label, *unused)
    started = time.process_time()
    model = _search(rows, labels, categories)
    seconds = time.process_time() - started
    np.save(output, model.predict(held_out))
    print(json.dumps({"cpu": seconds, "rounds": model.current_iteration()}))


def _search(rows: np.ndarray, labels: np.ndarray, categories: list[int]) -> Any:
    def dataset(part: slice, reference: Any = None) -> Any:
        return lightgbm.Dataset(rows[part], labels[part], reference, categorical_feature=categories)

    cut, found = len(rows) * 7 // 8, []
    for settings in TRIED:
        early, stop = dataset(slice(cut)), lightgbm.early_stopping(PATIENCE, verbose=False)
        late = dataset(slice(cut, None), early)
        model = lightgbm.train(settings, early, MOST_ROUNDS, [late], callbacks=[stop])
        found.append(
            (model.best_score["valid_0"]["binary_logloss"], model.best_iteration, settings)
        )
    _, rounds, settings = min(found, key=lambda each: each[0])
    return lightgbm.train(settings, dataset(slice(None)), rounds)


if __name__ == "__main__":
    main(*sys.argv[1:])
