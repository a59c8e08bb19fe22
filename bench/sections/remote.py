"""Learning from an S3 server and from Kafka. It needs `minio`, which `.ci/run` installs."""

import json
import sys
from pathlib import Path

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.target import Target

ROWS_FOR_OBJECT = 1000
"""10 million rows stand for 10,000 small objects."""


def jobs(log: Log) -> list[Job]:
    tenth, model, count = log.tenth(), ours.model_of(log, "store"), log.rows // ROWS_FOR_OBJECT
    found = [
        ours.train(log, "Parquet"),
        _job(f"trenches train, Parquet in S3, {log.label}", "one_object", log.parquet, model),
    ]
    for objects in max(1, count // 10), count:
        name = f"trenches train, {objects:,} objects of 100 rows in S3"
        found.append(_job(name, "small_objects", tenth.csv, model, str(objects)))
    for form, path in ("JSON", tenth.csv), ("VW", tenth.vw):
        found.append(
            _job(f"trenches train, {form} in Kafka, {tenth.label}", "topic", path, "trenches")
        )
        found.append(
            _job(f"The bare client, {form} in Kafka, {tenth.label}", "topic", path, "bare")
        )
    return found


def _job(name: str, *arguments: str | Path) -> Job:
    command = [sys.executable, "-m", "bench.remote", *arguments]
    return Job(name, command, lambda run: json.loads(run.stdout), self_timed=True)


def targets(log: Log, results: Results) -> list[Target]:
    disk, store, few, many, *topics = (results.of(job).wall for job in jobs(log))
    return [
        Target("Parquet in S3: time over the disk's", store / disk, "at most", 1.3),
        Target("Ten times the objects: time", many / few, "at most", 11),
        Target(
            "JSON in Kafka: rate over the bare client's", topics[1] / topics[0], "at least", 0.5
        ),
        Target("VW in Kafka: rate over the bare client's", topics[3] / topics[2], "at least", 0.5),
    ]
