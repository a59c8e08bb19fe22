"""Predicting, from file to file, each program with the model that its training saved."""

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.peers import vw
from bench.target import Target


def jobs(log: Log) -> list[Job]:
    return [ours.predict(log), vw.predict(log), ours.predict_for_bids(log)]


def targets(log: Log, results: Results) -> list[Target]:
    by_us, by_vw, for_bids = (results.of(job).wall for job in jobs(log))
    return [
        Target("Predict, CSV to CSV: speed over Vowpal Wabbit's", by_vw / by_us, "at least", 6),
        Target(
            "Calibration and uncertainty: % more time", 100 * (for_bids / by_us - 1), "at most", 30
        ),
    ]
