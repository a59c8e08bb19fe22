"""Calls from Python. Only the call is timed, not the loading of its rows."""

import json
import sys
from dataclasses import replace

from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.target import Target

MOST_DICTS = 100_000


def jobs(log: Log) -> list[Job]:
    few = replace(log, rows=min(log.rows, MOST_DICTS))
    return [
        _job("Model.learn, Parquet", log, "progressive"),
        _job("Model.learn, pandas frame", log, "progressive"),
        _job("Model.learn_one", few, "last tenth"),
        _job("River FTRLProximal learn_one", few, "last tenth"),
        _job("Model.predict_one + learn_one", few, "last tenth"),
        _job("River predict_proba_one + learn_one", few, "last tenth"),
    ]


def targets(log: Log, results: Results) -> list[Target]:
    parquet, frame, ours, river, our_pair, river_pair = (results.of(job).wall for job in jobs(log))
    return [
        Target("A frame in memory: time over Parquet's", frame / parquet, "at most", 1),
        Target("learn_one: speed over River's", river / ours, "at least", 2),
        Target(
            "predict_one then learn_one: speed over River's", river_pair / our_pair, "at least", 1.5
        ),
    ]


def _job(call: str, log: Log, loss_kind: str) -> Job:
    return Job(
        f"{call}, {log.rows:,} rows",
        [sys.executable, "-m", "bench.calls", call, log.parquet],
        lambda run: {"log_loss": json.loads(run.stdout)["log_loss"], "loss_kind": loss_kind},
        reads=[log.parquet],
        self_timed=True,
    )
