"""Trenches' jobs."""

import json
import sys
from pathlib import Path
from typing import Literal

from bench.data import Log
from bench.job import Job, Run
from bench.loss import log_loss, read_column
from bench.settings import ALPHA, BETA, L1, L2

TRENCHES = Path(sys.executable).with_name("trenches")
SETTINGS = ("--alpha", ALPHA, "--beta", BETA, "--l1", L1, "--l2", L2)


def train(log: Log, source: Literal["CSV", "Parquet"]) -> Job:
    data = log.csv if source == "CSV" else log.parquet
    return Job(
        f"trenches train, {source}, {log.rows:,} rows",
        [TRENCHES, "train", data, "-o", _model(log, source), *SETTINGS, "--json"],
        _summary,
        reads=[data],
    )


def predict(log: Log) -> Job:
    model, output = _model(log, "CSV"), log.output("trenches-predictions.csv")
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


def _model(log: Log, source: str) -> Path:
    return log.output(f"trenches-{source.lower()}.model")


def _summary(run: Run) -> dict[str, float | str]:
    summary = json.loads(run.stdout)
    return {
        "log_loss": summary["variants"]["default"]["log_loss"],
        "loss_kind": "progressive",
        "features": summary["features"],
    }
