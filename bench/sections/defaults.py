"""What the level and the checks cost, both of which are on by default."""

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.target import Target
from trenches.settings.declared import CHECKS


def jobs(log: Log) -> list[Job]:
    return [
        ours.train(log, "CSV", "--allow", ",".join(CHECKS), called="no level or checks"),
        ours.train(log, "CSV", "--prior", called="with the level and the checks"),
    ]


def targets(log: Log, results: Results) -> list[Target]:
    bare, checked = (results.of(job).wall for job in jobs(log))
    return [
        Target("The level and the checks: % more time", 100 * (checked / bare - 1), "at most", 5)
    ]
