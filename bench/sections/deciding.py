"""What ranking within groups adds to `evaluate`, and importance beside `predict`."""

import json
from pathlib import Path

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job, Run
from bench.target import Target


def jobs(log: Log) -> list[Job]:
    model, maker, tenth = ours.model_of(log, "CSV"), ours.train(log, "CSV"), log.held_out()

    def job(name: str, command: str, data: Path, *flags: str) -> Job:
        arguments: list[str | Path] = [ours.TRENCHES, command, model, data, *flags]
        facts = _loss if "--json" in flags else lambda _: {}
        return Job(f"trenches {command}, {name}", arguments, facts, [model, data], [maker])

    output = str(log.output("held-out.csv"))
    return [
        job(f"{log.rows:,} rows", "evaluate", log.grouped_csv, "--json"),
        job(
            f"{log.rows:,} rows in a tenth as many groups",
            "evaluate",
            log.grouped_csv,
            "--group=user",
            "--json",
        ),
        job(f"{tenth.rows:,} held-out rows", "predict", tenth.csv, "-o", output),
        job(f"{tenth.rows:,} held-out rows", "importance", tenth.csv, "--json"),
    ]


def _loss(run: Run) -> dict[str, float | str]:
    summary = json.loads(run.stdout)
    own = summary["variants"]["default"] if "variants" in summary else summary
    return {
        "log_loss": own["log_loss"],
        "loss_kind": "training rows" if own is not summary else "held out",
    }


def targets(log: Log, results: Results) -> list[Target]:
    plain, grouped, predict, importance = (results.of(job).wall for job in jobs(log))
    return [
        Target("Ranking within groups: % more time", 100 * (grouped / plain - 1), "at most", 50),
        Target(
            "Importance of 39 columns: time over one predict", importance / predict, "at most", 10
        ),
    ]
