"""Twenty features for each of the log's rows, all different: learned, saved, and loaded again."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import ours
from bench.data import FOLDER, ROW_GROUP_ROWS, Log
from bench.harness import Results
from bench.job import Job
from bench.target import Target

COLUMNS = 20


def jobs(log: Log) -> list[Job]:
    data, model = _ids(log.rows), ours.model_of(log, "capacity")
    train = Job(
        f"trenches train and save, {COLUMNS * log.rows:,} features",
        [ours.TRENCHES, "train", data, "-o", model, ours.CATEGORIES, "--json"],
        lambda run: {"features": json.loads(run.stdout)["features"]},
        reads=[data],
    )
    load = Job(
        f"trenches predict, loading {COLUMNS * log.rows:,} features",
        [ours.TRENCHES, "predict", model, _ids(100), "-o", log.output("capacity.csv")],
        needs=[train],
    )
    return [train, load]


def targets(log: Log, results: Results) -> list[Target]:
    held = results.of(jobs(log)[0]).number("features") / 1e6
    return [Target("Millions of features in one process", held, "at least", 200)]


def _ids(rows: int) -> Path:
    path = FOLDER / f"ids-{rows}.parquet"
    if not path.exists():
        ids = np.arange(rows, dtype=np.int32)
        table = pa.table({"click": ids % 4 == 0} | {f"id{n}": ids for n in range(COLUMNS)})
        pq.write_table(table, path, row_group_size=ROW_GROUP_ROWS, use_dictionary=False)
    return path
