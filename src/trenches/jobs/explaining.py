"""Each row's features with their share of the log-odds, which add up to its prediction."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from trenches.engine import explanation
from trenches.engine.explanation import PRIOR, Terms
from trenches.engine.roles import lacking
from trenches.features.batch import Batch
from trenches.features.cells.arrays import as_valid_text
from trenches.jobs import scoring
from trenches.jobs.context import JobContext
from trenches.jobs.kept_columns import KeptColumns, beside
from trenches.jobs.predictor import Predicted, Predictor
from trenches.metrics.losses import logit
from trenches.readers.block import take
from trenches.state.state import THINNING

_ROUNDING = 1e-10


def explain(
    job: JobContext, predictor: Predictor, keep: Sequence[str] = ()
) -> Iterator[pa.RecordBatch]:
    """Yield each row's features, largest share first. Rows are numbered from 1 across inputs."""
    before, kept = 0, KeptColumns(keep)
    for batch, predicted in scoring.predict(job, predictor, keep):
        places = np.arange(batch.rows) if batch.kept is None else batch.kept
        numbers, before = before + 1 + places, before + len(batch.block)
        rows, names, values, weights = _terms(batch, predictor, predicted)
        order = np.lexsort((-np.abs(values * weights), rows))
        yield beside(
            {name: take(own, places[rows[order]]) for name, own in kept.of(batch.block).items()},
            {
                "row": numbers[rows[order]],
                "feature": names.take(order),
                "value": values[order],
                "weight": weights[order],
                "log_odds": (values * weights)[order],
                "probability": predicted.probabilities[0, rows[order]],
            },
        )


def _terms(batch: Batch, predictor: Predictor, predicted: Predicted) -> Terms:
    state, (variant,) = predictor.state, predictor.variants
    engine, initial = state.engine, batch.base.initial_log_odds
    with state.lock:
        mix = engine.mix(variant)
        lines = explanation.explain(engine.members, mix, batch.features, batch.names, batch.schema)
        lines.append(Terms.of(PRIOR, np.full(batch.rows, engine.prior_log_odds(variant))))
        if trees := engine.trees_of(variant):
            for columns, added in trees.shares(batch.features, batch.schema).items():
                name = f"(history of {' * '.join(columns)})" if columns else "(history)"
                lines.append(Terms.of(name, added))
        if engine.roles.positions:
            at_top = lacking(batch.features, batch.schema.position_signal)
            weight = engine.position_weights(batch.schema, variant)[0]
            lines.append(Terms.of("(top position)", at_top * weight))
    thinning, scored = math.log(state.settings.negative_rate), predicted.scored
    rows = np.concatenate([each.rows for each in lines])
    shares = np.concatenate([each.weights * each.values for each in lines])
    bases = np.zeros(batch.rows) if initial is None else initial
    clipping = predicted.scored.log_odds[0] - bases - np.bincount(rows, shares, batch.rows)
    others = {
        "(base)": bases,
        "(clipping)": np.where(np.abs(clipping) > _ROUNDING, clipping, 0),
        THINNING: np.full(batch.rows, thinning),
        "(calibration)": logit(predicted.probabilities[0]) - logit(predicted.uncalibrated[0]),
    }
    if scored.of_stages is not None:
        of_wait = logit(predicted.uncalibrated[0]) - thinning - scored.log_odds[0]
        others["(all stages)"] = scored.lacks_stage * of_wait
    lines += [Terms.of(name, own) for name, own in others.items()]
    bare = Terms.of("(no feature with a weight)", np.bincount(rows, minlength=batch.rows) == 0)
    of_rows, names, values, weights = zip(
        *lines, bare._replace(weights=0 * bare.values), strict=True
    )
    join = np.concatenate
    return Terms(join(of_rows), as_valid_text(pa.concat_arrays(names)), join(values), join(weights))
