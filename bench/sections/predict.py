"""Predicting, from file to file, each program with the model that its training saved."""

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.peers import vw
from bench.target import Target


def jobs(log: Log) -> list[Job]:
    return [ours.predict(log), vw.predict(log)]


def targets(log: Log, results: Results) -> list[Target]:
    by_us, by_vw = (results.of(job).wall for job in jobs(log))
    return [Target("Predict, CSV to CSV: speed over Vowpal Wabbit's", by_vw / by_us, "at least", 4)]
