"""Formats the results as a Markdown summary, or in full as JSON."""

import json
from collections.abc import Iterable, Sequence
from math import isnan
from statistics import median

from bench import baseline, machine
from bench.harness import Result, Results
from bench.target import Target

LOSS_KINDS = (
    "LogLoss is *progressive* (each row scored before it is learned), *held out* (the final model "
    "on rows of another seed), on the *last tenth* (not learned) or on the *training rows* "
    "(the final model on what it learned). "
    "Only figures of one kind compare."
)


def as_markdown(results: Results, targets: Sequence[Target], repeats: int) -> str:
    parts = [
        f"{machine.description()}. Whole processes, warm caches, median of {repeats}.",
        table(
            ["Job", "Wall (s)", "CPU (s)", "Peak memory (MB)", "LogLoss"],
            ([name, *_cost_cells(result)] for name, result in results.items()),
        ),
        LOSS_KINDS,
        *_stage_tables(results),
        *_baseline_table(results),
        targets_table(targets),
        *(f"Failed: {name}: {result.error}" for name, result in results.items() if result.error),
    ]
    return "\n\n".join(parts)


def as_json(results: Results, targets: Sequence[Target]) -> str:
    jobs = {
        name: {"runs": [run._asdict() for run in result.runs], "error": result.error} | result.facts
        for name, result in results.items()
    }
    measured = [
        target._asdict() | {"verdict": target.verdict}
        for target in targets
        if not isnan(target.measured)
    ]
    setup = {"hardware": machine.hardware(), "versions": machine.versions()}
    return json.dumps(setup | {"jobs": jobs, "targets": measured}, indent=2)


def _stage_tables(results: Results) -> Iterable[str]:
    """Yield a table for each job that printed the seconds of its stages."""
    for name, result in results.items():
        runs = [json.loads(run.stdout)["stages"] for run in result.runs if '"stages"' in run.stdout]
        if runs:
            rows = ([stage, f"{median(run[stage] for run in runs):.2f}"] for stage in runs[0])
            yield table([name, "Seconds"], rows)


def _baseline_table(results: Results) -> list[str]:
    rows = [
        [
            name,
            figure(theirs.wall / ours.wall, ".2f"),
            *(figure(each.number("log_loss"), ".9f") for each in (ours, theirs)),
        ]
        for name, ours in results.items()
        if (theirs := results.get(name + baseline.SUFFIX))
    ]
    header = ["Job", "Speed over the baseline's", "LogLoss", "Baseline's LogLoss"]
    return [table(header, rows)] if rows else []


def _cost_cells(result: Result) -> list[str]:
    loss = figure(result.number("log_loss"), ".5f")
    return [
        figure(result.wall, ".2f"),
        figure(result.cpu, ".2f"),
        figure(result.peak_bytes / 1e6, ",.0f"),
        f"{loss} {result.facts.get('loss_kind', '')}".strip(),
    ]


def targets_table(targets: Iterable[Target]) -> str:
    return table(["Target", "Wanted", "Measured", "Verdict"], map(_target_cells, targets))


def _target_cells(target: Target) -> list[str]:
    wanted = f"{target.relation} {target.bound:g}"
    return [target.name, wanted, figure(target.measured, ".4g"), target.verdict]


def figure(value: float, form: str) -> str:
    return "-" if isnan(value) else format(value, form)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
