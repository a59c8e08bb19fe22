"""Reads a peer's training and held-out rows, with each category as a number."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv


class Tables(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    held_out: np.ndarray
    """A category that the training rows lack is NaN."""
    categories: list[int]


def read(train_path: str, test_path: str, label: str, *unused: str) -> Tables:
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

    return Tables(matrix(train), train[label].to_numpy(), matrix(test), categories)
