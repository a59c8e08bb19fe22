"""xLearn's job: one pass of its field-aware factorisation machine, at its default rates."""

import os
import subprocess
import sys

import numpy as np

from bench.data import Log
from bench.job import Job, Run
from bench.loss import log_loss

TRAIN = """
import pathlib, sys, xlearn

# It always saves the parsed rows, and a later run would read those instead of the text.
pathlib.Path(sys.argv[1] + ".bin").unlink(missing_ok=True)
model = xlearn.create_ffm()
model.setTrain(sys.argv[1])
model.setQuiet()
model.fit({"task": "binary", "k": 4, "epoch": 1, "nthread": 2}, sys.argv[2])
"""
PREDICT = """
import sys, xlearn

model = xlearn.create_ffm()
model.setTest(sys.argv[1])
model.setSigmoid()
model.predict(sys.argv[2], sys.argv[3])
"""
ENVIRONMENT = {"USER": "bench"}  # It names its log files by this, and crashes without it.


def train(log: Log) -> Job:
    model, output = log.output("xlearn.model"), log.output("xlearn-predictions.txt")

    def facts(_: Run) -> dict[str, float | str]:
        command = [sys.executable, "-c", PREDICT, str(log.held_out_ffm), str(model), str(output)]
        subprocess.run(command, env=os.environ | ENVIRONMENT, check=True, capture_output=True)
        return {"log_loss": log_loss(log.held_out(), np.loadtxt(output)), "loss_kind": "held out"}

    return Job(
        f"xLearn ffm of 4 factors, libffm text, {log.label}",
        [sys.executable, "-c", TRAIN, log.ffm, model],
        facts,
        reads=[log.ffm],
        environment=ENVIRONMENT,
    )
