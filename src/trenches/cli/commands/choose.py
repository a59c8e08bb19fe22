"""trenches choose"""

import argparse

from trenches.cli.common import scoring_job
from trenches.jobs.policy import choosing
from trenches.output.results import results_writer


def run(args: argparse.Namespace) -> None:
    job = scoring_job(args, [args.output])
    policy = choosing.Policy(job.settings.explore, args.value, args.top, args.draw)
    predictor = policy.predictor(job.state, job.state.variant(args.variant), args.calibrated)
    with results_writer(args.output, job.notices, job.settings.thread_count) as write:
        for choices in choosing.choose(job, predictor, policy, args.auction, args.keep):
            write(choices)
