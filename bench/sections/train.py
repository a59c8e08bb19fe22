"""Training, with metrics on and the model saved."""

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.peers import datatable, vw
from bench.target import Target


def jobs(log: Log) -> list[Job]:
    by_us = [ours.train(log, "Parquet"), ours.train(log, "CSV"), ours.train(log, "VW")]
    return [*by_us, vw.train(log), datatable.train(log)]


def targets(log: Log, results: Results) -> list[Target]:
    parquet, csv, text, by_vw, by_datatable = (results.of(job).wall for job in jobs(log))
    return [
        Target("Train from Parquet: speed over Vowpal Wabbit's", by_vw / parquet, "at least", 4.5),
        Target("Train from CSV: speed over Vowpal Wabbit's", by_vw / csv, "at least", 5),
        Target("Train from CSV: speed over datatable's", by_datatable / csv, "at least", 1.5),
        Target("Train from its text: speed over Vowpal Wabbit's", by_vw / text, "at least", 4.5),
    ]
