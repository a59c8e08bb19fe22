"""What a run costs before its first row."""

import re
import sys
from dataclasses import replace

from bench import ours
from bench.data import Log
from bench.harness import Results
from bench.job import Job, Run
from bench.target import Target

TINY_ROWS = 100


def jobs(log: Log) -> list[Job]:
    python = sys.executable
    tiny = ours.train(replace(log, rows=TINY_ROWS), "CSV")
    return [
        Job("trenches --help", [python, "-X", "importtime", "-m", "trenches", "--help"], _imports),
        Job('python -c "import numba, pyarrow"', [python, "-c", "import numba, pyarrow"]),
        tiny,
        replace(tiny, name=f"{tiny.name}, first run", facts=_notices, cold_compile=True),
    ]


def targets(log: Log, results: Results) -> list[Target]:
    usage, imports, tiny, first = (results.of(job) for job in jobs(log))
    return [
        Target("Numba modules loaded by --help", usage.number("numba_modules"), "at most", 0),
        Target("A tiny file: time over the imports'", tiny.wall / imports.wall, "at most", 3),
        Target("First run: lines that mention compiling", first.number("notices"), "at least", 1),
    ]


def _imports(run: Run) -> dict[str, float | str]:
    return {"numba_modules": len(re.findall(r"\| +numba\b", run.stderr))}


def _notices(run: Run) -> dict[str, float | str]:
    return {"notices": sum("compil" in line.lower() for line in run.stderr.splitlines())}
