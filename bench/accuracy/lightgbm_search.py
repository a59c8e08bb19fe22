"""LightGBM's search: `lightgbm_search.py TRAIN TEST PREDICTIONS LABEL UNUSED_COLUMN...`.

It tries three settings, each stopped early on the last eighth of the rows, and trains the best again
on all rows. It prints the processor time of that alone: reading and coding the cells is not counted.
"""

import json
import sys
import time
from typing import Any

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

SHARED = {"objective": "binary", "learning_rate": 0.05, "feature_fraction": 0.7, "verbose": -1}
TRIED: list[dict[str, Any]] = [
    SHARED | {"num_leaves": leaves, "cat_smooth": smooth, "min_data_per_group": group}
    for leaves, smooth, group in [(15, 50, 100), (63, 20, 30), (255, 10, 10)]
]
MOST_ROUNDS, PATIENCE = 2000, 30


def main(train_path: str, test_path: str, output: str, label: str, *unused: str) -> None:
    train = pa.csv.read_csv(train_path)
    test = pa.csv.read_csv(
        test_path, convert_options=pa.csv.ConvertOptions(column_types=train.schema)
    )
    names = [name for name in train.column_names if name not in (label, "", *unused)]
    categories = [n for n, name in enumerate(names) if not pa.types.is_floating(train[name].type)]

    def matrix(table: pa.Table) -> np.ndarray:
        columns = [table[name] for name in names]
        for n in categories:
            columns[n] = pc.index_in(columns[n], train[names[n]].unique())
        return np.column_stack([column.to_numpy().astype(float) for column in columns])

    rows, labels = matrix(train), train[label].to_numpy()
    started = time.process_time()
    model = _search(rows, labels, categories)
    seconds = time.process_time() - started
    np.save(output, model.predict(matrix(test)))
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
