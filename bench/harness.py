"""Run jobs in turn, several times over, and keep the medians."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import nan
from statistics import median

from bench.job import Job, JobFailedError, Run, run_once


@dataclass
class Result:
    """A job's runs. Without any, its figures are NaN, and so is every ratio made of them."""

    runs: list[Run] = field(default_factory=list)
    facts: dict[str, float | str] = field(default_factory=dict)
    error: str | None = None

    @property
    def wall(self) -> float:
        return median([run.wall for run in self.runs] or [nan])

    @property
    def cpu(self) -> float:
        return median([run.cpu for run in self.runs] or [nan])

    @property
    def peak_bytes(self) -> float:
        return median([run.peak_bytes for run in self.runs] or [nan])

    def number(self, fact: str) -> float:
        return float(self.facts.get(fact, nan))


class Results(dict[str, Result]):
    """Results by job name."""

    def of(self, job: Job) -> Result:
        return self.get(job.name, Result())


def in_order(jobs: Iterable[Job]) -> list[Job]:
    """Return each job once, after the jobs that it needs."""
    ordered: dict[str, Job] = {}
    for job in jobs:
        for step in [*in_order(job.needs), job]:
            ordered.setdefault(step.name, step)
    return list(ordered.values())


def measure(jobs: Iterable[Job], repeats: int) -> Results:
    """Interleave the repeats, so that a noisy minute does not fall on one program alone."""
    ordered = in_order(jobs)
    results = Results({job.name: Result() for job in ordered})
    for repeat in range(1, repeats + 1):
        for job in ordered:
            if not results.of(job).error:
                print(f"[{repeat}/{repeats}] {job.name}: {_add_run(job, results)}", file=sys.stderr)
    for job in ordered:
        if runs := results.of(job).runs:
            results.of(job).facts = job.facts(runs[-1])
    return results


def _add_run(job: Job, results: Results) -> str:
    """Run the job once more, and say how it went. One job's failure does not stop the rest."""
    result = results.of(job)
    try:
        if any(results.of(need).error for need in job.needs):
            raise JobFailedError("a job that it needs failed")
        result.runs.append(run_once(job))
    except JobFailedError as error:
        result.runs, result.error = [], str(error)
        return f"failed, {error}"
    return f"{result.runs[-1].wall:.2f} s"
