"""Learns a buffer of rows that count clicks and impressions.

A table made by GROUP BY comes sorted, and a model follows its latest rows. So the buffer is learned in
several rounds, each in another shuffled order. A row's clicks and its other impressions are dealt out
whole among the rounds: if each round had a fraction of one click, factor vectors would memorise it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from trenches import draws, limits
from trenches.engine.family import TrainingBatch
from trenches.engine.level.sample import signal_numbers
from trenches.features.batch import Batch
from trenches.features.cells.rows import ABSENT, FeatureNames, FeatureRows, joined_names, names_at
from trenches.features.schema.schema import Schema
from trenches.jobs import calibrating
from trenches.jobs.learning import learn_rows, rank_variants, training_batch
from trenches.metrics.scoreboard import Outcomes
from trenches.notices import Notices
from trenches.state.state import State

ROWS_IN_BUFFER = limits.COUNTS_SHUFFLED
ROUNDS = 8
_ROWS_IN_BATCH = 2**14


def learn_counts(
    state: State,
    batches: Sequence[Batch],
    notices: Notices,
    threads: int = 1,
    is_first_pass: bool = True,
) -> list[tuple[np.ndarray, Outcomes]]:
    """Do what `learn_batch` does for each batch. All are scored before any is learned."""
    settings, history = state.settings, state.history
    variants = range(len(settings.of_variants))
    outcomes = [Outcomes.of(each, len(variants) > 1, settings.negative_rate) for each in batches]
    with state.lock:
        scored = [state.engine.unshifted(b.features, b.schema, variants) for b in batches]
        before = [state.probabilities(each.log_odds) for each in scored]
        del scored
        when_met = np.hstack(before)
        _learn_in_rounds(state, *_joined(state, batches), when_met, threads, is_first_pass)
        # A fit to what an all but untrained model predicted would not suit the trained one.
        is_young = 2 * history.rows < when_met.shape[1]
        if is_young and settings.calibrate:
            notices.warn(
                "The model had learned too little before these rows of counts to be calibrated on "
                "them. Run trenches calibrate on held-out rows."
            )
        for batch, predicted, own in zip(batches, before, outcomes, strict=True):
            if is_first_pass and not is_young:
                calibrating.follow(state, own.matched(predicted), own)
            if is_first_pass:
                rank_variants(state, own.matched(when_met[:, : batch.rows]), own)
            when_met = when_met[:, batch.rows :]
            history.rows += batch.rows
            history.rows_read += len(batch.block)
    return list(zip(before, outcomes, strict=True))


def _learn_in_rounds(
    state: State,
    rows: TrainingBatch,
    names: FeatureNames,
    when_met: np.ndarray,
    threads: int,
    is_first_pass: bool,
) -> None:
    """Fill `when_met` with each variant's probability for each row, as the row's first round met it."""
    count, seed = len(rows.labels), state.settings.seed
    state.engine.advance_clock(count, np.fmax.reduce(rows.times, initial=np.nan))
    numbers, is_met = state.history.rows + np.arange(count), np.zeros(count, bool)
    impressions = rows.weights / np.where(rows.weights > 0, rows.impression_weights, 1)
    clicks = impressions * rows.labels
    rounds = zip(
        _dealt(clicks, draws.for_rows(draws.salt_of(seed, "clicks"), numbers)),
        _dealt(impressions - clicks, draws.for_rows(draws.salt_of(seed, "others"), numbers)),
        strict=True,
    )
    for number, (own_clicks, others) in enumerate(rounds):
        shown = own_clicks + others
        in_round = rows._replace(
            labels=own_clicks / np.where(shown > 0, shown, 1),
            weights=shown * rows.impression_weights,
            ages=np.zeros(count),
            is_repeat=is_met.copy(),
        )
        salt = draws.salt_of(seed, f"round {number}")
        order = np.argsort(draws.for_rows(salt, numbers), kind="stable")
        order = order[shown[order] > 0]
        for start in range(0, len(order), _ROWS_IN_BATCH):
            chosen = order[start : start + _ROWS_IN_BATCH]
            piece, places = in_round.take(chosen)
            predicted = learn_rows(
                state, piece, names_at(names, places), None, threads, is_first_pass
            )
            is_new = ~is_met[chosen]
            when_met[:, chosen[is_new]], is_met[chosen] = predicted[:, is_new], True


def _dealt(counts: np.ndarray, offsets: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each round's part of the counts. An offset on [0, 1) says which rounds get the remainder."""
    pieces = np.ceil(counts * (1 - 1e-12))  # The counts have been through a division.
    size, before = counts / np.maximum(pieces, 1), np.zeros(len(counts))
    for number in range(1, ROUNDS + 1):
        so_far = np.floor(pieces * number / ROUNDS + offsets)
        yield (so_far - before) * size
        before = so_far


def _joined(state: State, batches: Sequence[Batch]) -> tuple[TrainingBatch, FeatureNames]:
    """Return all the batches' rows under the last one's schema, and their features' names."""
    schema = batches[-1].schema
    parts = [training_batch(state, b.schema, b.features, b.targets) for b in batches if b.targets]
    own = [_under(schema, each) for each in parts]
    labels, weights, times, of_one = (
        np.concatenate([getattr(each, name) for each in parts])
        for name in ("labels", "weights", "times", "impression_weights")
    )
    tags = np.concatenate([each.tags(np.arange(len(each.features.keys))) for each in parts])
    times = times if len(times) == len(labels) else ABSENT
    rows = TrainingBatch(FeatureRows.joined(own), schema, labels, weights, tags.take, times, of_one)
    return rows, joined_names([batch.names for batch in batches], own)


def _under(schema: Schema, batch: TrainingBatch) -> FeatureRows:
    """Return the features with their signals numbered as in a schema that may have grown since."""
    if batch.schema is schema:
        return batch.features
    moved = signal_numbers(batch.schema, schema).astype(np.uint16)
    return batch.features._replace(signals=moved[batch.features.signals])
