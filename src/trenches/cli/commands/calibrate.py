"""trenches calibrate"""

import argparse
import dataclasses
import json

from trenches.cli.common import (
    command_sources,
    refuse_standard_output,
    scoring_job,
    updating_if_same,
)
from trenches.jobs.calibrating import calibrate
from trenches.output.terminal import printable
from trenches.state.file import replacing


def run(args: argparse.Namespace) -> None:
    refuse_standard_output([args.output])
    command_sources(args, [args.output])  # It may replace its own model, but no input.
    with updating_if_same(args.model, args.output):
        job = scoring_job(args, [])
        replacing.check_replaceable(args.output, job.state.is_serving)
        found = calibrate(job, args.method, args.by)
        replacing.save(job.state, args.output, job.notices)
    text = f"{found}\n\n" + printable(f"Saved {args.output}")
    print(json.dumps(dataclasses.asdict(found), allow_nan=False) if args.json else text)
