"""Training on a local Ray: its loss on held-out rows, its processor time, and each shard's memory."""

import json
import subprocess
from dataclasses import replace
from math import nan
from pathlib import Path

from bench import ours
from bench.data import FOLDER, Log
from bench.harness import Result, Results
from bench.job import Job, Run
from bench.target import Target

WORKERS = 2, 8
ADS = "--time", "time", "--query", "query_id", "--text", "query", "--cross", "country:ad"


def jobs(log: Log) -> list[Job]:
    half = replace(log, rows=log.rows // 2)
    start_ups = [_job("criteo", replace(log, rows=25_000), n) for n in (0, *WORKERS)]
    return start_ups + [_job(shape, half, n) for shape in ("criteo", "ads") for n in (0, *WORKERS)]


def targets(log: Log, results: Results) -> list[Target]:
    everything, found = list(map(results.of, jobs(log))), []
    start_ups, runs = everything[:3], everything[3:]
    for shape, (alone, *sharded) in ("criteo", runs[:3]), ("ads", runs[3:]):
        for n, run in zip(WORKERS, sharded, strict=True):
            worse = 100 * (run.number("log_loss") / alone.number("log_loss") - 1)
            found.append(
                Target(f"{shape}, {n} workers: held-out LogLoss, % worse", worse, "at most", 0.3)
            )
    alone, few, many = runs[:3]
    for n, run, start_up in zip(WORKERS, (few, many), start_ups[1:], strict=True):
        whole = _processor_time(run)
        for_rows = (whole - _processor_time(start_up)) / (alone.cpu - start_ups[0].cpu)
        name = f"{n} workers: processor time over one process's"
        found.append(Target(f"{name}, for a row", for_rows, "at most", 3 if n == 2 else 4))
        found.append(Target(f"{name}, with start-up", whole / alone.cpu, "at most", 4))
        share = n * run.number("largest_shard") / alone.number("table_bytes")
        # Tables grow in steps, so a shard may be up to one step larger than its share.
        found.append(
            Target(f"{n} shards: the largest over its share of the table", share, "at most", 1.25)
        )
    return found


def _processor_time(result: Result) -> float:
    """Return the processor time of the driver, the Ray processes it waited for, and the actors."""
    return result.cpu + result.number("actor_seconds") if result.runs else nan


def _job(shape: str, log: Log, workers: int) -> Job:
    data, held_out = (
        (log.csv, log.held_out().csv) if shape == "criteo" else (_ads(log), _ads(log.held_out()))
    )
    model = ours.model_of(log, f"{shape} {workers} workers")
    flags = [*ADS * (shape == "ads"), *("--workers", str(workers)) * (workers > 0)]

    def facts(run: Run) -> dict[str, float | str]:
        summary = json.loads(run.stdout)
        scored = subprocess.check_output([ours.TRENCHES, "evaluate", model, held_out, "--json"])
        found = {
            "log_loss": json.loads(scored)["variants"]["default"]["log_loss"],
            "loss_kind": "held out",
        }
        if cluster := summary["cluster"]:
            found["actor_seconds"] = sum(
                each["seconds"] for each in cluster["workers"] + cluster["shards"]
            )
            found["largest_shard"] = max(each["table_bytes"] for each in cluster["shards"])
        return found | {"table_bytes": summary["table_bytes"]}

    return Job(
        f"trenches train, {shape}, {workers or 'no'} workers, {log.rows:,} rows",
        [ours.TRENCHES, "train", data, "-o", model, *ours.SETTINGS, *flags, "--json"],
        facts,
        reads=[data],
        warms_up=False,
    )


def _ads(log: Log) -> Path:
    path = FOLDER / f"ads-{log.rows}-seed{log.seed}.csv"
    if not path.exists():
        flags = [f"--rows={log.rows}", f"--seed={log.seed}", f"--output={path}"]
        subprocess.run([ours.TRENCHES, "simulate", *flags], check=True)
    return path
