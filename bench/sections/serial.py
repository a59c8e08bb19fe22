"""The part of training that only one thread can do, which limits the gain from more cores."""

import json
import sys

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job, Run
from bench.peers import vw
from bench.target import Target


def jobs(log: Log) -> list[Job]:
    command = [
        sys.executable,
        "-m",
        "bench.serial",
        str(log.csv),
        str(ours.model_of(log, "serial")),
    ]
    name = f"The serial part of training, {log.rows:,} rows"
    return [Job(name, command, _facts, reads=[log.csv], self_timed=True), vw.train(log)]


def targets(log: Log, results: Results) -> list[Target]:
    serial, by_vw = (results.of(job).wall for job in jobs(log))
    return [
        Target("The serial part: share of Vowpal Wabbit's time", serial / by_vw, "at most", 0.1)
    ]


def _facts(run: Run) -> dict[str, float | str]:
    return {"log_loss": json.loads(run.stdout)["log_loss"], "loss_kind": "progressive"}
