"""Learns one batch, and brings the rest of the model up to date. All training goes through here."""

import numpy as np

from trenches.engine.family import TrainingBatch
from trenches.engine.vocabulary.vocabulary import Lookup
from trenches.features.batch import Batch, Targets
from trenches.features.cells.rows import ABSENT, FeatureNames, FeatureRows, OtherNamespaces
from trenches.features.schema.schema import Schema
from trenches.jobs import calibrating
from trenches.metrics.losses import log_losses
from trenches.metrics.scoreboard import Outcomes
from trenches.state.names import RowText
from trenches.state.state import State


def training_batch(
    state: State,
    schema: Schema,
    features: FeatureRows,
    targets: Targets,
    others: OtherNamespaces | None = None,
) -> TrainingBatch:
    tags = state.engine.members.tags.of_features(features, schema, others)
    times = ABSENT if targets.times is None else targets.times
    if targets.impressions is None:
        return TrainingBatch(features, schema, targets.labels, targets.weights, tags, times)
    weights = targets.weights * targets.impressions
    return TrainingBatch(
        features, schema, targets.click_rates, weights, tags, times, targets.weights
    )


def learn_rows(
    state: State,
    batch: TrainingBatch,
    names: FeatureNames | RowText,
    initial: np.ndarray | None = None,
    threads: int = 1,
    is_first_pass: bool = True,
) -> np.ndarray:
    """Return the probability that each variant gave each row before it learned from it.

    Hold the state's lock from here until `record_learned` has returned.
    """
    log_odds, gained, blends = state.engine.learn(batch, initial, threads, is_first_pass)
    for rows, weights in blends:
        state.history.record_blend(state.history.rows + rows, weights)
    state.schema = batch.schema
    if len(gained) and state.settings.names:
        state.names.add(batch.features.keys[gained], names(gained) if callable(names) else names)
    state.prune_names(least=state.engine.size)
    return state.probabilities(log_odds)


def learn_batch(
    state: State,
    batch: Batch,
    threads: int = 1,
    is_first_pass: bool = True,
    lookup: Lookup | None = None,
) -> tuple[np.ndarray, Outcomes]:
    """Learn and record a batch. Return its progressive probabilities, and what came of its rows."""
    assert batch.targets is not None
    settings, sampling = state.settings, batch.block.sampling
    outcomes = Outcomes.of(batch, len(settings.of_variants) > 1, settings.negative_rate)
    with state.lock:
        rows = training_batch(state, batch.schema, batch.features, batch.targets, batch.others)
        initial = batch.base.initial_log_odds
        predicted = learn_rows(
            state, rows._replace(lookup=lookup), batch.names, initial, threads, is_first_pass
        )
        state.history.last_query = None if sampling is None else sampling[-1].item()[:2]
        record_learned(state, predicted, outcomes, len(batch.block), is_first_pass)
    return predicted, outcomes


def record_learned(
    state: State,
    predicted: np.ndarray,
    outcomes: Outcomes,
    rows_read: int,
    is_first_pass: bool = True,
) -> None:
    """Count rows that were just learned, follow them for calibration, and rank the variants."""
    if is_first_pass:
        calibrating.follow(state, predicted, outcomes)
        rank_variants(state, predicted, outcomes)
    else:
        state.history.rows_reread += rows_read
    state.history.rows += len(outcomes.labels)
    state.history.rows_read += rows_read


def rank_variants(state: State, predicted: np.ndarray, outcomes: Outcomes) -> None:
    if len(predicted) > 1:
        losses = (log_losses(predicted, outcomes.labels) * outcomes.weights).sum(axis=1)
        state.history.losses = (losses + (state.history.losses or 0)).tolist()
