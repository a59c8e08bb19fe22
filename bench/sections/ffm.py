"""A field-aware factorisation machine beside xLearn's, on a tenth of the rows."""

from dataclasses import replace

import trenches
from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job, Run
from bench.loss import log_loss
from bench.peers import xlearn
from bench.target import Target

FFM = ("--interactions", "ffm", "--factors", "4")


def jobs(log: Log) -> list[Job]:
    log = log.tenth()

    def facts(_: Run) -> dict[str, float | str]:
        predicted = trenches.load(ours.model_of(log, "CSV, ffm")).predict(log.held_out().csv)
        return {"log_loss": log_loss(log.held_out(), predicted), "loss_kind": "held out"}

    by_us = ours.train(log, "CSV", *FFM, called="ffm", settings=())
    return [replace(by_us, facts=facts), xlearn.train(log)]


def targets(log: Log, results: Results) -> list[Target]:
    by_us, by_xlearn = map(results.of, jobs(log))
    worse = 100 * (by_us.number("log_loss") / by_xlearn.number("log_loss") - 1)
    return [
        Target("ffm: speed over xLearn's", by_xlearn.wall / by_us.wall, "at least", 1.5),
        Target("ffm: held-out LogLoss, % worse than xLearn's", worse, "at most", 0),
    ]
