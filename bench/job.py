"""A job is a command to time as a whole process. A run is one measurement of it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from pathlib import Path
from typing import NamedTuple

LAUNCHER = Path(__file__).with_name("launch.py")


class Run(NamedTuple):
    wall: float
    cpu: float
    peak_bytes: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Job:
    """A command to time. Jobs of one name are one job, whichever sections ask for it."""

    name: str
    command: Sequence[str | Path]
    # Called once, untimed, with the last run. `log_loss` and `loss_kind` go into the table.
    facts: Callable[[Run], dict[str, float | str]] = lambda _: {}
    reads: Sequence[Path] = ()  # brought into the page cache before each run
    needs: Sequence["Job"] = ()  # the jobs that write what this one reads
    cold_compile: bool = False  # start from an empty Numba cache
    warms_up: bool = True  # also run once on a small log first
    self_timed: bool = False  # it prints JSON whose `seconds` leave out its setting up
    environment: Mapping[str, str] = field(default_factory=dict)


class JobFailedError(Exception):
    """The command did not end with status 0."""


def run_once(job: Job) -> Run:
    """Run the job on two cores, with its input in the page cache."""
    for path in job.reads:
        _read_through(path)
    os.sync()  # or this job would pay for flushing what the last one wrote
    with tempfile.TemporaryDirectory() as scratch:
        usage = Path(scratch, "usage.json")
        cache = {"NUMBA_CACHE_DIR": scratch} if job.cold_compile else {}
        process = subprocess.run(
            [sys.executable, "-I", "-S", LAUNCHER, usage, *job.command],
            env={**os.environ, **cache, **job.environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if process.returncode != 0:
            last_line = process.stderr.strip().rpartition("\n")[2]
            raise JobFailedError(f"status {process.returncode}: {last_line}")
        run = Run(**json.loads(usage.read_text()), stdout=process.stdout, stderr=process.stderr)
        return (
            run._replace(wall=json.loads(run.stdout)["seconds"], cpu=nan) if job.self_timed else run
        )


def _read_through(path: Path) -> None:
    buffer = bytearray(1 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
