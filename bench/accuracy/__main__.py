"""Compare Trenches' defaults, --auto, LightGBM's search and CatBoost on real logs. Needs Linux."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from math import nan
from pathlib import Path

import numpy as np

import trenches
from bench import machine
from bench.accuracy.logs import LARGER, LOGS, RealLog, Split, find_split
from bench.harness import Result, measure
from bench.job import Job, Run
from bench.loss import mean_log_loss, read_column
from bench.ours import TRENCHES
from bench.report import figure, table, targets_table
from bench.target import Target

DEFAULTS, AUTO, LIGHTGBM, CATBOOST = PROGRAMS = "Our defaults", "`--auto`", "LightGBM", "CatBoost"

Measured = dict[RealLog, dict[str, Result]]


def main() -> int:
    """Return 1 if a job failed. A missed target is a result, not a failure."""
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    files = ", ".join(log.file for log in LOGS)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help=f"with {files}")
    folders, measured = parser.parse_args().folders, {}
    with tempfile.TemporaryDirectory() as scratch:
        for log in LOGS:
            if split := find_split(log, folders, Path(scratch)):
                measured[log] = _measure(split, Path(scratch))
            else:
                print(f"No folder has {log.file}", file=sys.stderr)
    if not measured:
        parser.error("no log was found")
    described = machine.description(["xgboost-cpu", "lightgbm", "catboost"])
    print(f"{described}. Held-out LogLoss, and processor time.\n")
    print(
        table(
            ["Log", *PROGRAMS],
            ([log.name, *map(_cell, own.values())] for log, own in measured.items()),
        )
    )
    print(
        "\nOur times are of whole processes. The peers' leave out reading and coding the cells.\n"
    )
    print(targets_table(_targets(measured)))
    return int(any(result.error for own in measured.values() for result in own.values()))


def _measure(split: Split, scratch: Path) -> dict[str, Result]:
    ours = [
        _ours(split, DEFAULTS, scratch / "plain.model"),
        _ours(split, AUTO, scratch / "auto.model", "--auto"),
    ]
    measure(ours, repeats=1)  # So that no compiling is timed.
    peers = [_peer(split, each, scratch / f"{each}.npy") for each in (LIGHTGBM, CATBOOST)]
    results = measure([*ours, *peers], repeats=1)
    return dict(zip(PROGRAMS, results.values(), strict=True))


def _ours(split: Split, program: str, model: Path, *flags: str) -> Job:
    return Job(
        f"{split.log.name}, {program}",
        [TRENCHES, "train", split.train, "-o", model, *split.log.flags, *flags],
        lambda run: _facts(split, trenches.load(model).predict(split.test), run.cpu),
        reads=[split.train],
    )


def _peer(split: Split, program: str, output: Path) -> Job:
    def facts(run: Run) -> dict[str, float | str]:
        return _facts(split, np.load(output), json.loads(run.stdout)["cpu"])

    columns = [split.log.label, split.log.time or "", *split.log.ignored]
    command = [
        sys.executable,
        "-m",
        f"bench.accuracy.{program.lower()}_search",
        split.train,
        split.test,
        output,
        *columns,
    ]
    sleeping = {"OMP_WAIT_POLICY": "passive"}  # Or its threads' waiting would count as work.
    return Job(f"{split.log.name}, {program}", list(map(str, command)), facts, environment=sleeping)


def _facts(split: Split, probabilities: np.ndarray, cpu: float) -> dict[str, float | str]:
    """A peer that gives the predictions of several models gets the best one's loss."""
    labels = read_column(split.test, split.log.label)
    loss = min(mean_log_loss(labels, each) for each in np.atleast_2d(probabilities))
    return {"log_loss": loss, "cpu": cpu}


def _cell(result: Result) -> str:
    loss, seconds = figure(result.number("log_loss"), ".4f"), figure(result.number("cpu"), ".1f")
    return "failed" if result.error else f"{loss} in {seconds} s"


def _targets(measured: Measured) -> Iterator[Target]:
    def seconds(program: str) -> float:
        return sum(
            measured[log][program].number("cpu") if log in measured else nan for log in LARGER
        )

    for log, own in measured.items():
        yield Target(
            f"{log.name}: LogLoss of {AUTO}", own[AUTO].number("log_loss"), "at most", log.target
        )
    share = seconds(AUTO) / seconds(LIGHTGBM)
    yield Target(f"The larger logs: {AUTO}'s share of LightGBM's time", share, "at most", 0.25)


if __name__ == "__main__":
    sys.exit(main())
