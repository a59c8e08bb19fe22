"""trenches evaluate"""

import argparse

from trenches import limits
from trenches.cli.common import (
    check_result_files,
    load_model,
    refuse_standard_output,
    scoring_job,
    show_summary,
)
from trenches.cli.messages import show_message
from trenches.errors import SettingsError
from trenches.jobs import evaluating
from trenches.jobs.compared_model import ComparedModel
from trenches.jobs.summary import Summary
from trenches.metrics.verdict import UNKNOWN, WORSE, standings
from trenches.process import FAILED
from trenches.report.wording import percent


def run(args: argparse.Namespace) -> int:
    if args.fail_if_worse and not args.against:
        raise SettingsError("--fail-if-worse needs a model to compare with: give --against MODEL.")
    if len(args.against) >= limits.VARIANTS_IN_PAIRS:
        raise SettingsError(f"--against takes up to {limits.VARIANTS_IN_PAIRS - 1} models.")
    refuse_standard_output([args.metrics, args.report])
    check_result_files(args)
    job = scoring_job(args, [args.metrics, args.report])
    if args.against:
        compared = [
            ComparedModel(str(path), load_model(args, path)[0], job.settings, args.calibrated)
            for path in args.against
        ]
        summary = evaluating.compare(job, str(args.model), args.variant, compared, args.calibrated)
    else:
        summary = evaluating.evaluate(job, args.variant, args.calibrated)
    show_summary(summary, args)
    return FAILED if args.fail_if_worse and _is_worse(summary) else 0


def _is_worse(summary: Summary) -> bool:
    *compared, name = summary.variants
    found = [standings(summary._scores.slicings[:1], n)[-1] for n in range(len(compared))]
    for other, standing in zip(compared, found, strict=True):
        if standing.verdict == WORSE:
            change = percent(standing.log_loss_change)
            show_message("error", f"{name} is worse than {other}, beyond noise: LogLoss {change}.")
        elif standing.verdict == UNKNOWN:
            show_message(
                "warning", f"There are too few clicks to tell whether {name} is worse than {other}."
            )
    return any(standing.verdict == WORSE for standing in found)
