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
from trenches.metrics import gate
from trenches.process import FAILED


def run(args: argparse.Namespace) -> int:
    is_gated = args.fail_if_worse or args.gate
    if is_gated and not args.against:
        flag = "--gate" if args.gate else "--fail-if-worse"
        raise SettingsError(f"{flag} needs a model to compare with: give --against MODEL.")
    tolerated = gate.tolerances(args.gate, "group" in args)
    if len(args.against) >= limits.VARIANTS_IN_PAIRS:
        raise SettingsError(f"--against takes up to {limits.VARIANTS_IN_PAIRS - 1} models.")
    refuse_standard_output([args.metrics, args.report])
    check_result_files(args)
    job = scoring_job(args, [args.metrics, args.report])
    options = args.calibrated, args.importance
    if args.against:
        compared = [
            ComparedModel(str(path), load_model(args, path)[0], job.settings, args.calibrated)
            for path in args.against
        ]
        summary = evaluating.compare(job, str(args.model), args.variant, compared, *options)
    else:
        summary = evaluating.evaluate(job, args.variant, *options)
    if not is_gated:
        show_summary(summary, args)
        return 0
    checks = list(gate.checks(summary._scores, list(summary.variants), tolerated))
    if "learned" in job.notices.problems:
        unknown = f"Cannot tell whether {args.model} is worse. {job.notices.problems['learned']}"
        checks = [gate.Check(False, f"{unknown} To judge by these anyway, give --allow learned.")]
    passes = all(check.passes for check in checks)
    show_summary(summary, args, gate={"passes": passes, "checks": [c._asdict() for c in checks]})
    for check in checks:
        show_message("note" if check.passes else "error", check.text)
    return 0 if passes else FAILED
