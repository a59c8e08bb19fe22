"""trenches predict"""

import argparse

from trenches.cli.common import scoring_job
from trenches.jobs import scoring
from trenches.jobs.kept_columns import KeptColumns, beside
from trenches.jobs.predictor import Predictor
from trenches.output.results import results_writer
from trenches.output.tables import nullable


def run(args: argparse.Namespace) -> None:
    job = scoring_job(args, [args.output])
    variant = job.state.variant(args.variant)
    predictor = Predictor(job.state, [variant], args.calibrated, args.uncertainty)
    kept = KeptColumns(args.keep)
    with results_writer(args.output, job.notices, job.settings.thread_count) as write:
        for batch, predicted in scoring.predict(job, predictor, args.keep):
            found = {"probability": predicted.probabilities[0]}
            found |= {"uncertainty": predicted.uncertainties} if args.uncertainty else {}
            results = {name: nullable(batch.for_every_row(own)) for name, own in found.items()}
            write(beside(kept.of(batch.block), results))
