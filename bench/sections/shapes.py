"""Training on unusual simulated logs: one in which nearly every cell is new, and a very wide one."""

from dataclasses import replace

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.peers import vw
from bench.target import Target

# Each shape's rows are `--rows` divided by this.
DIVISORS = {"unique": 20, "wide": 200}


def jobs(log: Log) -> list[Job]:
    logs = [replace(log, rows=log.rows // by, shape=shape) for shape, by in DIVISORS.items()]
    return [job for each in logs for job in (ours.train(each), vw.train(each))]


def targets(log: Log, results: Results) -> list[Target]:
    walls = [results.of(job).wall for job in jobs(log)]
    return [
        Target(
            f"Train on the {shape} log: speed over Vowpal Wabbit's", by_vw / by_us, "at least", 1
        )
        for shape, by_us, by_vw in zip(DIVISORS, walls[0::2], walls[1::2], strict=True)
    ]
