"""trenches evaluate"""

import argparse

from trenches.cli.common import print_summary, scoring_job
from trenches.model import scoring


def run(args: argparse.Namespace) -> None:
    print_summary(scoring.evaluate(scoring_job(args)), args.json)
