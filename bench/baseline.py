"""Runs Trenches' jobs a second time with another version, to compare the two side by side."""

import sys
from dataclasses import replace
from pathlib import Path

from bench.job import Job
from bench.ours import TRENCHES

SUFFIX = " (baseline)"


def is_ours(job: Job) -> bool:
    """Return whether the job runs Trenches through its public command or Python interface."""
    return job.name.startswith(("trenches ", "Model."))


def with_source(job: Job, source: Path) -> Job:
    """Return the job, changed to import the `trenches` package from the folder `source`."""
    program, *arguments = job.command
    start = [sys.executable, "-m", "trenches"] if program == TRENCHES else [program]
    return replace(
        job,
        name=job.name + SUFFIX,
        command=[*start, *arguments],
        needs=[with_source(need, source) for need in job.needs],
        environment={"PYTHONPATH": str(source.resolve())},
    )
