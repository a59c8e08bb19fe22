"""What five stages cost in `join`, and in scoring an auction."""

import json
import sys
from pathlib import Path

from bench.data import Log
from bench.harness import Results
from bench.job import Job
from bench.ours import TRENCHES
from bench.target import Target

STAGES = "--stages=1h,6h,1d,3d"


def jobs(log: Log) -> list[Job]:
    rows = log.rows // 2
    shown, clicks = log.output("impressions.csv"), log.output("clicks.csv")
    simulate: list[str | Path] = [
        TRENCHES,
        "simulate",
        f"--rows={rows}",
        "-o",
        shown,
        "--clicks",
        clicks,
    ]
    maker = Job(f"trenches simulate, {rows:,} impressions", simulate)

    def join(name: str, *flags: str) -> Job:
        command: list[str | Path] = [
            TRENCHES,
            "join",
            shown,
            clicks,
            "--on=id",
            "--time=time",
            "--wait=7d",
        ]
        command += [*flags, "-o", log.output(f"joined-{name}.csv")]
        return Job(
            f"trenches join, {name}, {rows:,} impressions", command, reads=[shown], needs=[maker]
        )

    def auction(*settings: str) -> Job:
        return Job(
            f"1,000 auctions of 500 ads, {' '.join(settings) or 'linear'}",
            [sys.executable, "-m", "bench.auctions", *settings],
            lambda run: {
                "log_loss": json.loads(run.stdout)["log_loss"],
                "loss_kind": "progressive",
            },
            self_timed=True,
            warms_up=False,
        )

    auctions = [auction(), auction("stage"), auction("auto"), auction("auto", "stage")]
    return [join("plain"), join("staged", STAGES), *auctions]


def targets(log: Log, results: Results) -> list[Target]:
    plain, staged, *auctions = map(results.of, jobs(log))
    linear, linear_staged, auto, auto_staged = (each.wall for each in auctions)
    return [
        Target("Five stages: time over a plain join", staged.wall / plain.wall, "at most", 3),
        Target(
            "Five stages: memory over a plain join",
            staged.peak_bytes / plain.peak_bytes,
            "at most",
            1.1,
        ),
        Target("Five stages: time over a linear auction", linear_staged / linear, "at most", 3),
        Target("Five stages: time over an auction with auto", auto_staged / auto, "at most", 3),
    ]
