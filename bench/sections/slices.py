"""What slices cost in training."""

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.target import Target

SLICINGS = "C1,C2,C6,C9,C17"


def jobs(log: Log) -> list[Job]:
    report = str(log.output("report.html"))
    sliced = "--time", "time", "--slice", SLICINGS, "--report", report
    return [
        ours.train(log, "timed CSV", "--ignore", "time"),
        ours.train(log, "timed CSV", *sliced, called="five slicings and hours"),
    ]


def targets(log: Log, results: Results) -> list[Target]:
    plain, sliced = (results.of(job).wall for job in jobs(log))
    return [
        Target("Five slicings and hours: % more time", 100 * (sliced / plain - 1), "at most", 15)
    ]
