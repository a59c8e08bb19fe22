"""trenches explain"""

import argparse

from trenches.cli.common import scoring_job
from trenches.jobs.explaining import explain
from trenches.jobs.predictor import Predictor
from trenches.output.results import results_writer


def run(args: argparse.Namespace) -> None:
    job = scoring_job(args, [args.output])
    predictor = Predictor(job.state, [job.state.variant(args.variant)], args.calibrated)
    with results_writer(args.output, job.notices, job.settings.thread_count) as write:
        for lines in explain(job, predictor, args.keep):
            write(lines)
