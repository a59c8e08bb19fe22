"""Each row's features with their share of the log-odds, which add up to its prediction."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from trenches.cells.arrays import as_valid_text
from trenches.engine.families.family import Terms
from trenches.engine.families.linear import loop
from trenches.features.batch import Batch
from trenches.jobs import scoring
from trenches.jobs.context import JobContext
from trenches.jobs.predictor import Predicted, Predictor
from trenches.metrics.losses import logit
from trenches.state.state import THINNING


def explain(job: JobContext, predictor: Predictor) -> Iterator[pa.RecordBatch]:
    """Yield each row's features, largest share first. Rows are numbered from 1 across inputs."""
    before = 0
    for batch, predicted in scoring.predict(job, predictor):
        numbers = before + 1 + (np.arange(batch.rows) if batch.kept is None else batch.kept)
        before += len(batch.block)
        rows, names, values, weights = _terms(batch, predictor, predicted)
        order = np.lexsort((-np.abs(values * weights), rows))
        yield pa.record_batch(
            {
                "row": numbers[rows[order]],
                "feature": names.take(order),
                "value": values[order],
                "weight": weights[order],
                "log_odds": (values * weights)[order],
                "probability": predicted.probabilities[0, rows[order]],
            }
        )


def _terms(batch: Batch, predictor: Predictor, predicted: Predicted) -> Terms:
    state, (variant,) = predictor.state, predictor.variants
    with state.lock:
        terms = state.engine.explain(batch.features, batch.names, batch.schema, variant)
    lines, rows = [terms._replace(names=as_valid_text(terms.names))], terms.rows
    initial = batch.base.initial_log_odds
    bases = np.zeros(batch.rows) if initial is None else initial
    unclipped = bases + np.bincount(rows, terms.weights * terms.values, batch.rows)
    others = {
        "(base)": bases,
        "(clipping)": unclipped.clip(-loop.LARGEST_LOG_ODDS, loop.LARGEST_LOG_ODDS) - unclipped,
        THINNING: np.full(batch.rows, math.log(state.settings.negative_rate)),
        "(calibration)": logit(predicted.probabilities[0]) - logit(predicted.uncalibrated[0]),
    }
    shown = {name: (np.flatnonzero(shares), shares) for name, shares in others.items()}
    bare = np.flatnonzero(np.bincount(rows, minlength=batch.rows) == 0)
    shown["(no feature with a weight)"] = bare, np.zeros(batch.rows)
    for name, (own, shares) in shown.items():
        lines.append(Terms(own, pa.repeat(name, len(own)), np.ones(len(own)), shares[own]))
    of_rows, names, values, weights = zip(*lines, strict=True)
    join = np.concatenate
    return Terms(join(of_rows), pa.concat_arrays(names), join(values), join(weights))
