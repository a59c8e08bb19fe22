"""Time Trenches beside its peers on simulated Criteo-shaped rows. Needs Linux."""

import argparse
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from bench import baseline, report
from bench.data import FOLDER, Log
from bench.harness import measure
from bench.job import Job
from bench.sections import SECTIONS

WARM_UP = Log(50_000)  # small, but enough to make a table grow, and so to compile that too
FEWEST_ROWS = 1000


def main() -> int:
    """Return 1 if a job failed. A missed target is a result, not a failure."""
    arguments = _parse_arguments()
    sections = [SECTIONS[name] for name in arguments.sections or SECTIONS]

    def chosen(log: Log) -> list[Job]:
        every = (job for section in sections for job in section.jobs(log))
        return [job for job in every if any(text in job.name for text in arguments.only or [""])]

    def jobs(log: Log) -> list[Job]:
        if not arguments.baseline:
            return chosen(log)
        found = []
        for job, twin in zip(chosen(log), chosen(replace(log, is_baseline=True)), strict=True):
            found.append(job)
            if baseline.is_ours(job):
                found.append(baseline.with_source(twin, arguments.baseline))
        return found

    log = Log(arguments.rows)
    timed = jobs(log)
    if not timed:
        sys.exit(f"No job has {' or '.join(map(repr, arguments.only))} in its name.")
    print("Warming up", file=sys.stderr)
    measure([job for job in jobs(WARM_UP) if job.warms_up and not job.cold_compile], repeats=1)
    print("Measuring", file=sys.stderr)
    results = measure(timed, arguments.repeats)

    targets = [target for section in sections for target in section.targets(log, results)]
    raw = FOLDER / f"results-{datetime.now():%Y%m%d-%H%M%S}.json"
    raw.write_text(report.as_json(results, targets))
    print(report.as_markdown(results, targets, arguments.repeats))
    print(f"Raw results: {raw}", file=sys.stderr)
    return int(any(result.error for result in results.values()))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    names = ", ".join(SECTIONS)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{names} (default: all)")
    parser.add_argument("--rows", type=int, default=10_000_000, help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    parser.add_argument(
        "--only",
        nargs="+",
        action="extend",
        metavar="TEXT",
        help="jobs with any TEXT in their name",
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="DIR",
        help="also run Trenches' jobs with the `trenches` package in DIR, such as another checkout's src",
    )
    arguments = parser.parse_args()
    if arguments.baseline and not (arguments.baseline / "trenches").is_dir():
        parser.error(f"--baseline: {arguments.baseline} has no folder named trenches")
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]!r}: choose from {names}")
    if arguments.rows < FEWEST_ROWS or arguments.repeats < 1:
        parser.error(f"--rows must be at least {FEWEST_ROWS}, and --repeats at least 1")
    return arguments


if __name__ == "__main__":
    sys.exit(main())
