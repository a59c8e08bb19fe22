"""Trenches' jobs."""

import json
import re
import sys
from pathlib import Path
from typing import Literal

from bench.data import Log
from bench.job import Job, Run
from bench.loss import log_loss, read_column
from bench.settings import ALPHA, BETA, L1, L2

Source = Literal["CSV", "timed CSV", "Parquet", "VW"]

TRENCHES = Path(sys.executable).with_name("trenches")
SETTINGS = ("--alpha", ALPHA, "--beta", BETA, "--l1", L1, "--l2", L2)


def train(log: Log, source: Source = "CSV", *flags: str, called: str = "") -> Job:
    """A job with further `flags` needs to be `called` something."""
    data = getattr(log, source.lower().replace(" ", "_"))
    name = ", ".join(filter(None, [source, called]))
    return Job(
        f"trenches train, {name}, {log.rows:,} rows",
        [TRENCHES, "train", data, "-o", model_of(log, name), *SETTINGS, *flags, "--json"],
        _summary,
        reads=[data],
    )


def predict(log: Log) -> Job:
    model, output = model_of(log, "CSV"), log.output("trenches-predictions.csv")
    return Job(
        f"trenches predict, CSV to CSV, {log.rows:,} rows",
        [TRENCHES, "predict", model, log.csv, "-o", output],
        lambda _: {
            "log_loss": log_loss(log, read_column(output, "probability")),
            "loss_kind": "training rows",
        },
        reads=[model, log.csv],
        needs=[train(log, "CSV")],
    )


def model_of(log: Log, name: str) -> Path:
    return log.output(f"trenches-{re.sub(r'[^a-z0-9]+', '-', name.lower())}.model")


def _summary(run: Run) -> dict[str, float | str]:
    summary = json.loads(run.stdout)
    control = next(iter(summary["variants"].values()))
    return {
        "log_loss": control["log_loss"],
        "auc_loss": control["auc_loss"],
        "table_bytes": summary["table_bytes"],
        "loss_kind": "progressive",
        "features": summary["features"],
    }
