"""The learning loop alone, beside its floor: only touching the same slots."""

import json
import sys

from bench.data import Log
from bench.harness import Results
from bench.job import Job, Run
from bench.target import Target


def jobs(log: Log) -> list[Job]:
    return [_job("The learning loop", "loop", log), _job("Only touching its slots", "floor", log)]


def targets(log: Log, results: Results) -> list[Target]:
    loop, floor = (results.of(job).wall for job in jobs(log))
    return [Target("The learning loop: time over the floor's", loop / floor, "at most", 2)]


def _job(name: str, part: str, log: Log) -> Job:
    command = [sys.executable, "-m", "bench.floor", part, str(log.csv)]
    return Job(f"{name}, {log.rows:,} rows", command, _facts, reads=[log.csv], self_timed=True)


def _facts(run: Run) -> dict[str, float | str]:
    printed = json.loads(run.stdout)
    return printed | {"loss_kind": "progressive"} if "log_loss" in printed else {}
