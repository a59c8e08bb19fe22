"""trenches estimate"""

import argparse
import json

from trenches.cli.common import reading_settings, scoring_job
from trenches.jobs.policy.choosing import Policy
from trenches.jobs.policy.estimating import estimate
from trenches.readers.sources.inputs import sources_of


def run(args: argparse.Namespace) -> None:
    job = scoring_job(args, [])
    policy = Policy(job.settings.explore if "explore" in args else 0)
    predictor = policy.predictor(job.state, job.state.variant(args.variant), args.calibrated)
    candidates = sources_of(args.candidates, reading_settings(args)) if args.candidates else []
    found = estimate(job, predictor, policy, args.action, args.propensity, candidates)
    print(json.dumps(found.to_dict(), allow_nan=False) if args.json else found)
