"""Starts a service, puts a log in it, and times one reader: `python -m bench.remote PART ARGUMENTS`.

The service runs on loopback, and shares the two cores with the reader.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.csv

from bench import ours
from bench.services import kafka, minio

ROWS_IN_SMALL_OBJECT = 100
_BYTES_IN_PARTITION = 3_500_000  # The mock cluster keeps 5 MB.


def _trained(*arguments: str, environment: dict[str, str] | None = None) -> dict[str, Any]:
    command, start = (
        [str(ours.TRENCHES), "train", *arguments, *ours.SETTINGS, "--json"],
        time.monotonic(),
    )
    printed = subprocess.check_output(command, env=os.environ | (environment or {}))
    seconds, summary = time.monotonic() - start, json.loads(printed)
    loss = summary["variants"]["default"]["log_loss"]
    return {
        "seconds": seconds,
        "seconds_learning": summary["seconds"],
        "rows": summary["rows"],
        "log_loss": loss,
        "loss_kind": "progressive",
    }


def _from_store(objects: Sequence[Any], model: str) -> dict[str, Any]:
    with minio.running() as client:
        client.create_bucket(Bucket="logs")
        for number, body in enumerate(objects):
            client.put_object(Bucket="logs", Key=f"clicks/part-{number}", Body=body)
        os.sync()
        environment = minio.environment(client.meta.endpoint_url)
        return _trained("s3://logs/clicks", "-o", model, ours.CATEGORIES, environment=environment)


def one_object(path: str, model: str) -> dict[str, Any]:
    with Path(path).open("rb") as file:
        return _from_store([file], model)


def small_objects(path: str, model: str, count: str) -> dict[str, Any]:
    header, *lines = Path(path).read_bytes().splitlines(keepends=True)
    starts = range(0, len(lines), ROWS_IN_SMALL_OBJECT)[: int(count)]
    return _from_store(
        [b"".join([header, *lines[at : at + ROWS_IN_SMALL_OBJECT]]) for at in starts], model
    )


def topic(path: str, reader: str) -> dict[str, Any]:
    """`reader` is "bare" or "trenches". A CSV file is sent as JSON, and any other as its lines.

    For both readers, the time leaves out the start of the process.
    """
    messages = Path(path).read_bytes().splitlines()
    if path.endswith(".csv"):
        options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
        rows = (
            r
            for b in pyarrow.csv.read_csv(path, convert_options=options).to_batches()
            for r in b.to_pylist()
        )
        filled = ({name: cell for name, cell in row.items() if cell is not None} for row in rows)
        messages = [json.dumps(row, separators=(",", ":")).encode() for row in filled]
    partitions = 1 + sum(map(len, messages)) // _BYTES_IN_PARTITION
    with contextlib.closing(kafka.MockCluster()) as cluster:
        url = cluster.create("clicks", partitions)
        cluster.send("clicks", messages, partitions)
        if reader == "trenches":
            kinds = [ours.CATEGORIES] if path.endswith(".csv") else []
            found = _trained(url, "--until-end", *kinds)
            assert found["rows"] == len(messages)
            return found | {"seconds": found["seconds_learning"]}
        command = [sys.executable, "-m", "bench.bare_consumer", cluster.address, str(partitions)]
        return {"seconds": float(subprocess.check_output([*command, str(len(messages))]))}


if __name__ == "__main__":
    parts: dict[str, Any] = {each.__name__: each for each in (one_object, small_objects, topic)}
    print(json.dumps(parts[sys.argv[1]](*sys.argv[2:])))
