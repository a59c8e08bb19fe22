"""Vowpal Wabbit's jobs.

`python -m vowpalwabbit` hands the whole file to the native driver in one call: a thread parses, a
thread learns, and Python sees no row.
"""

import sys

import numpy as np

from bench.data import Log
from bench.job import Job, Run
from bench.loss import log_loss
from bench.settings import ALPHA, BETA, L1, L2, PEER_HASH_BITS

VW = (sys.executable, "-m", "vowpalwabbit")
SETTINGS = (
    *("--ftrl", "--ftrl_alpha", ALPHA, "--ftrl_beta", BETA, "--l1", L1, "--l2", L2),
    *("--loss_function", "logistic", "--link", "logistic", "-b", PEER_HASH_BITS),
)


def train(log: Log) -> Job:
    return Job(
        f"vw --ftrl, text, {log.label}",
        [*VW, "-d", log.vw, "-f", log.output("vw.model"), *SETTINGS],
        _average_loss,
        reads=[log.vw],
    )


def predict(log: Log) -> Job:
    model, output = log.output("vw.model"), log.output("vw-predictions.txt")
    return Job(
        f"vw -t -p, text to text, {log.rows:,} rows",
        [*VW, "-d", log.vw, "-i", model, "-t", "-p", output],  # the model holds the link
        lambda _: {"log_loss": log_loss(log, np.loadtxt(output)), "loss_kind": "training rows"},
        reads=[model, log.vw],
        needs=[train(log)],
    )


def _average_loss(run: Run) -> dict[str, float | str]:
    loss = (run.stdout + run.stderr).partition("average loss = ")[2].split()[0]
    return {"log_loss": float(loss), "loss_kind": "progressive"}
