"""What a bound and forgetting cost, and whether memory is flat on a long stream of new ids."""

import json
import sys

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.target import Target

ROWS_FOR_FEATURE = 9.6
"""10 million rows have 5.2 million features, and the bound is a fifth of those."""


def jobs(log: Log) -> list[Job]:
    bound = "--max-features", str(int(log.rows / ROWS_FOR_FEATURE))
    return [
        ours.train(log),
        ours.train(log, "CSV", *bound, called="bounded"),
        ours.train(log, "CSV", "--half-life", str(log.rows // 5), called="forgetting"),
        _stream(log.rows, bound[1]),
        _stream(10 * log.rows, bound[1]),
    ]


def _stream(rows: int, most: str) -> Job:
    return Job(
        f"trenches train, bounded, a stream of {rows:,} rows with new ids",
        [sys.executable, "-m", "bench.new_ids", str(rows), most],
        lambda run: json.loads(run.stdout),
        warms_up=rows < 100_000,
    )


def targets(log: Log, results: Results) -> list[Target]:
    plain, bounded, forgetting, short, long = map(results.of, jobs(log))
    worse = bounded.number("log_loss") / plain.number("log_loss") - 1
    return [
        Target("A fifth of the features: LogLoss, % worse", 100 * worse, "at most", 0.1),
        Target("A bound: % more time", 100 * (bounded.wall / plain.wall - 1), "at most", 25),
        Target("Forgetting: % more time", 100 * (forgetting.wall / plain.wall - 1), "at most", 25),
        Target(
            "Ten times the rows under a bound: % more memory",
            100 * (long.peak_bytes / short.peak_bytes - 1),
            "at most",
            10,
        ),
    ]
