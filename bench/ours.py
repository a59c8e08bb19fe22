"""Trenches' jobs."""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from bench.data import Log
from bench.job import Job, Run
from bench.loss import log_loss, read_column
from bench.settings import ALPHA, BETA, L1, L2

Source = Literal["CSV", "timed CSV", "Parquet", "VW"]

TRENCHES = Path(sys.executable).with_name("trenches")
SETTINGS = ("--alpha", ALPHA, "--beta", BETA, "--l1", L1, "--l2", L2, "--no-prior")
"""The paper's algorithm, as the peers have it."""
CATEGORIES = "--categorical=*"


def train(
    log: Log,
    source: Source = "CSV",
    *flags: str,
    called: str = "",
    settings: Sequence[str] = SETTINGS,
) -> Job:
    """Return a training job. With extra `flags`, give it a distinct name in `called`."""
    data = getattr(log, source.lower().replace(" ", "_"))
    name = ", ".join(filter(None, [source, called]))
    settings = [*settings, CATEGORIES] if settings is SETTINGS and source != "VW" else settings
    return Job(
        f"trenches train, {name}, {log.label}",
        [TRENCHES, "train", data, "-o", model_of(log, name), *settings, *flags, "--json"],
        _summary,
        reads=[data],
    )


def predict(log: Log) -> Job:
    name = f"trenches predict, CSV to CSV, {log.rows:,} rows"
    return _prediction(name, log, model_of(log, "CSV"), train(log, "CSV"))


def _prediction(name: str, log: Log, model: Path, maker: Job, *flags: str) -> Job:
    output = model.with_suffix(".csv")
    return Job(
        name,
        [TRENCHES, "predict", model, log.csv, "-o", output, *flags],
        lambda _: {
            "log_loss": log_loss(log, read_column(output, "probability")),
            "loss_kind": "training rows",
        },
        reads=[model, log.csv],
        needs=[maker],
    )


def predict_for_bids(log: Log) -> Job:
    model, held_out = model_of(log, "calibrated"), log.held_out().csv
    calibrate = Job(
        f"trenches calibrate, {log.held_out().rows:,} rows",
        [TRENCHES, "calibrate", model_of(log, "CSV"), held_out, "--by", "C1", "-o", model],
        reads=[held_out],
        needs=[train(log, "CSV")],
    )
    name = f"trenches predict, calibrated by slice, with uncertainty, {log.rows:,} rows"
    return _prediction(name, log, model, calibrate, "--uncertainty")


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
