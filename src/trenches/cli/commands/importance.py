"""trenches importance"""

import argparse
import dataclasses
import json

from trenches.cli.common import check_result_files, refuse_standard_output, scoring_job
from trenches.cli.messages import show_message
from trenches.jobs import evaluating
from trenches.output.results import write_results
from trenches.report.importance import as_table, chart


def run(args: argparse.Namespace) -> None:
    is_piped = str(args.output) == "-"
    refuse_standard_output([args.report, args.output if args.json else None])
    check_result_files(args, args.output)
    job = scoring_job(args, [args.output, args.report])
    summary = evaluating.importance(job, args.variant, args.calibrated)
    found = summary.importance or []
    if args.output:
        write_results(as_table(found), args.output, job.notices)
    if args.report:
        summary.report(args.report)
    if args.json:
        (own,) = summary.variants.values()
        rows = list(map(dataclasses.asdict, found))
        print(json.dumps({"rows": summary.rows, "log_loss": own.log_loss, "importance": rows}))
    elif not is_piped:
        print(chart(found))
    if written := [str(path) for path in (args.output, args.report) if path and str(path) != "-"]:
        show_message("note", f"Wrote {' and '.join(written)}")
