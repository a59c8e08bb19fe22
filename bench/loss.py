"""LogLoss from predictions, worked out the same way for every program."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bench.data import Log


def log_loss(log: Log, probabilities: np.ndarray) -> float:
    return mean_log_loss(read_column(log.csv, "click"), probabilities)


def mean_log_loss(clicks: np.ndarray, probabilities: np.ndarray) -> float:
    if len(probabilities) != len(clicks):
        raise ValueError(f"{len(probabilities):,} predictions for {len(clicks):,} rows")
    clipped = probabilities.astype(np.float64).clip(1e-15, 1 - 1e-15)
    return float(-np.log(np.where(clicks == 1, clipped, 1 - clipped)).mean())


def read_column(path: Path, name: str) -> np.ndarray:
    """One column of numbers from a CSV file."""
    options = pa.csv.ConvertOptions(include_columns=[name], column_types={name: pa.float64()})
    return pa.csv.open_csv(path, convert_options=options).read_all()[name].to_numpy()
