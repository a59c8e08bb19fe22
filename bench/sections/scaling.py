"""Checks that time grows with the number of rows, and memory with the number of features."""

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.target import Target

FIXED_BYTES = 400_000_000
BYTES_PER_FEATURE = 56


def jobs(log: Log) -> list[Job]:
    return [
        ours.train(log.tenth()),
        ours.train(log),
        ours.train(log, "Parquet"),
        ours.train(log, "VW"),
    ]


def targets(log: Log, results: Results) -> list[Target]:
    tenth, whole, *_ = (results.of(job).wall for job in jobs(log))
    return [
        *(_memory(job, results) for job in jobs(log)),
        Target("Ten times the rows: times the time", whole / tenth, "at most", 11),
    ]


def _memory(job: Job, results: Results) -> Target:
    result = results.of(job)
    allowed = FIXED_BYTES + BYTES_PER_FEATURE * result.number("features")
    name = f"Peak memory over 400 MB + 56 bytes a feature ({job.name})"
    return Target(name, result.peak_bytes / allowed, "at most", 1)
