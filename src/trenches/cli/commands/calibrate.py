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
from trenches.state.file import model_file


def run(args: argparse.Namespace) -> None:
    refuse_standard_output([args.output])
    command_sources(args, [args.output])  # It may replace its own model, but no input.
    model_file.check_replaceable(args.output)
    with updating_if_same(args.model, args.output):
        job = scoring_job(args, [])
        found = calibrate(job, args.method, args.by)
        model_file.save(job.state, args.output)
    text = f"{found}\n\n" + printable(f"Saved {args.output}")
    print(json.dumps(dataclasses.asdict(found), allow_nan=False) if args.json else text)
